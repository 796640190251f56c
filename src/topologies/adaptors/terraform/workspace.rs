//! An application's Terraform working folder, and its backup in the store.
//!
//! A state file that is missing, damaged or older than the stored one is restored from the store.
//! One that was overwritten is kept beside it.

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tools::terraform::{Address, Change, Folder, State, Turn};
use tosca::Part;
use tosca::terraform::{COUNTS, Counts, FOLDER, MAIN, NODE_FILES, carry_over};

use super::settings::SECTION;
use super::unrecorded::Unrecorded;
use super::{NAME, Providers, Run, Settings, Subject};
use crate::failure::{Failure, Reason};

/// The backup of a state file that was overwritten with the stored state.
const REPLACED: &str = "terraform.tfstate.replaced";

/// The stored part of a workspace: everything that cannot be regenerated from a template.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    /// The text of the state file.
    state: String,
    pub counts: Counts,
    pub providers: Providers,
    pub unrecorded: Unrecorded,
}

pub struct Workspace<'a> {
    pub run: &'a Run<'a>,
    pub folder: Folder,
    pub turn: Turn,
    snapshot: Snapshot,
}

impl Snapshot {
    /// The stored snapshot, updated from the folder, which may be newer after a crash or after
    /// Policy Keeper has scaled a node.
    pub async fn latest(settings: &Settings, subject: &Subject<'_>) -> Result<Self, Failure> {
        let folder = folder_of(settings, subject)?;
        let Some(stored) = subject.state(NAME).await? else {
            let found = read(&folder, State::FILE).await?.and_then(|text| State::parse(&text));
            if found.is_some_and(|state| !state.is_empty()) {
                return Err(Reason::TopologyConflict.because(format!(
                    "{} holds the state of machines that this topology did not make; choose \
                     another name, or have the operator move the folder away",
                    folder.path().display()
                )));
            }
            return Ok(Self::default());
        };
        let mut snapshot: Self = serde_json::from_slice(&stored)
            .map_err(|_| Reason::Internal.because("the stored Terraform state cannot be read"))?;
        snapshot.catch_up(&folder).await?;
        Ok(snapshot)
    }

    pub fn state(&self) -> State {
        State::parse(&self.state).unwrap_or_default()
    }

    /// A configuration with no resources, which declares the variables that have counts.
    pub fn bare_configuration(&self) -> Value {
        json!({"variable": Value::from_iter(self.counts.keys().map(|node| (node, json!({}))))})
    }

    pub fn providers_for(&self, wanted: Providers) -> Result<Providers, Failure> {
        wanted.keeping(&self.providers, &self.state())
    }

    /// Takes the folder's state and counts, unless its state is lost, damaged or behind.
    async fn catch_up(&mut self, folder: &Folder) -> Result<(), Failure> {
        let Some(text) = read(folder, State::FILE).await? else { return Ok(()) };
        let Some(found) = State::parse(&text) else { return Ok(()) };
        if State::parse(&self.state).is_none_or(|stored| found.continues(&stored)) {
            self.state = text;
            self.unrecorded.drop_recorded(&found);
            let counts = read(folder, COUNTS).await?;
            if let Some(counts) = counts.and_then(|text| serde_json::from_str(&text).ok()) {
                self.counts = counts;
            }
        }
        Ok(())
    }
}

impl<'a> Workspace<'a> {
    /// Waits for exclusive use of the folder, and restores its state from the store if necessary.
    pub async fn open(settings: &Settings, run: &'a Run<'a>) -> Result<Self, Failure> {
        let folder = folder_of(settings, &run.subject)?;
        let turn = folder.take_turn().await.map_err(unusable)?;
        let snapshot = Snapshot::latest(settings, &run.subject).await?;
        let workspace = Self { run, folder, turn, snapshot };
        workspace.restore().await?;
        Ok(workspace)
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub async fn write_node_files(&self, part: &Part) -> Result<(), Failure> {
        let is_a_nodes = |name: &str| NODE_FILES.iter().any(|ending| name.ends_with(ending));
        let is_stale = |name: &str| {
            let path = format!("{FOLDER}{name}");
            is_a_nodes(name) && !part.files.contains_key(&path) && !part.private.contains_key(&path)
        };
        self.folder.remove_files(is_stale).await.map_err(unusable)?;
        for (path, text) in part.files.iter().chain(&part.private) {
            if let Some(name) = path.strip_prefix(FOLDER).filter(|name| is_a_nodes(name)) {
                self.write(name, text).await?;
            }
        }
        Ok(())
    }

    pub async fn raise_counts(&mut self, least: &Counts) -> Result<(), Failure> {
        self.snapshot.counts = carry_over(std::mem::take(&mut self.snapshot.counts), least);
        self.write_counts().await
    }

    /// Writes the configuration. The providers are stored before anything is created with them.
    pub async fn configure(
        &mut self,
        mut main: Value,
        providers: Providers,
        settings: &Settings,
    ) -> Result<(), Failure> {
        providers.write_into(&mut main, settings)?;
        self.snapshot.providers = providers;
        self.save().await?;
        self.write(MAIN, &format!("{main:#}\n")).await
    }

    pub async fn save(&mut self) -> Result<(), Failure> {
        self.snapshot.catch_up(&self.folder).await?;
        let payload = json!(self.snapshot).to_string().into_bytes();
        self.run.save_state(NAME, payload).await;
        Ok(())
    }

    /// Stores what the tool has just reported, with its state as far as it has written that.
    pub async fn note(
        &mut self,
        changes: impl IntoIterator<Item = (Address, Change)>,
    ) -> Result<(), Failure> {
        changes
            .into_iter()
            .for_each(|(address, change)| self.snapshot.unrecorded.note(address, change));
        self.save().await
    }

    pub fn drop_incomplete(&mut self) {
        self.snapshot.unrecorded.drop_incomplete();
    }

    pub async fn remove(mut self) -> Result<(), Failure> {
        // Save first, or a retry after a crash would restore the state of destroyed machines.
        self.save().await?;
        self.folder.remove().await.map_err(unusable)
    }

    async fn restore(&self) -> Result<(), Failure> {
        let Snapshot { state, .. } = &self.snapshot;
        let found = read(&self.folder, State::FILE).await?.unwrap_or_default();
        let is_ahead =
            State::parse(&found).is_some_and(|on_disk| on_disk.continues(&self.snapshot.state()));
        if read(&self.folder, COUNTS).await?.is_none() {
            self.write_counts().await?;
        }
        if state.is_empty() || is_ahead {
            return Ok(());
        }
        if !found.is_empty() {
            self.write(REPLACED, &found).await?;
        }
        self.write_counts().await?;
        self.write(State::FILE, state).await
    }

    async fn write_counts(&self) -> Result<(), Failure> {
        let text = format!("{:#}\n", json!(self.snapshot.counts));
        self.write(COUNTS, &text).await
    }

    async fn write(&self, name: &str, text: &str) -> Result<(), Failure> {
        self.folder.write(name, text).await.map_err(unusable)
    }
}

fn folder_of(settings: &Settings, subject: &Subject<'_>) -> Result<Folder, Failure> {
    Folder::at(&settings.folder.join(subject.name)).map_err(unusable)
}

async fn read(folder: &Folder, name: &str) -> Result<Option<String>, Failure> {
    folder.read(name).await.map_err(unusable)
}

fn unusable(error: io::Error) -> Failure {
    Reason::ToolUnusable.because(format!(
        "the server cannot use Terraform's working folder: {error}; check `{SECTION}.folder`"
    ))
}
