//! The record that Helm keeps of each revision: JSON, compressed with gzip, in base64.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::Metadata;
use super::manifest::{self, Object};
use super::values::Values;

const MAX_RECORD_BYTES: u64 = 16 << 20;

/// A record holds the release's values, so no error says more than this.
#[derive(Debug, thiserror::Error)]
#[error("it is not a record of Helm's, or is larger than the limit of {} MiB", MAX_RECORD_BYTES >> 20)]
pub struct Unreadable;

/// One revision of a release. It has no `Debug`, so that it cannot be logged.
#[derive(Deserialize)]
pub struct Release {
    #[serde(rename = "version")]
    pub number: u32,
    pub info: Info,
    pub chart: RecordedChart,
    #[serde(default, rename = "config")]
    pub values: Values,
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    pub hooks: Vec<Hook>,
    #[serde(default)]
    apply_method: String,
}

#[derive(Deserialize)]
pub struct Info {
    pub status: String,
    /// When the revision was begun, to the nanosecond. It tells two with one number apart.
    #[serde(default)]
    pub last_deployed: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub notes: String,
}

#[derive(Deserialize)]
pub struct RecordedChart {
    pub metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub name: String,
    pub events: Vec<String>,
    manifest: String,
    weight: i64,
    delete_policies: Vec<String>,
    last_run: LastRun,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LastRun {
    phase: String,
}

impl Release {
    pub const DEPLOYED: &str = "deployed";
    pub const SUPERSEDED: &str = "superseded";
    pub const FAILED: &str = "failed";
    pub const UNINSTALLED: &str = "uninstalled";

    pub fn decode(record: &[u8]) -> Result<Self, Unreadable> {
        serde_json::from_slice(&unpack(record)?).map_err(|_| Unreadable)
    }

    /// The same record with the status `failed`. All that this code does not know stays as it is.
    pub fn failed(record: &[u8], description: &str) -> Result<Vec<u8>, Unreadable> {
        let rewrite = |json: &[u8]| {
            let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(json).ok()?;
            let mut info: Values = serde_json::from_str(fields.get("info")?.get()).ok()?;
            info.insert("status".to_owned(), Self::FAILED.into());
            info.insert("description".to_owned(), description.into());
            fields.insert("info".to_owned(), to_raw_value(&info).ok()?);
            let mut packed = GzEncoder::new(Vec::new(), Compression::best());
            packed.write_all(&serde_json::to_vec(&fields).ok()?).ok()?;
            Some(BASE64_STANDARD.encode(packed.finish().ok()?).into_bytes())
        };
        rewrite(&unpack(record)?).ok_or(Unreadable)
    }

    pub fn is(&self, status: &str) -> bool {
        self.info.status == status
    }

    /// Whether a Helm began to change the release, and has not recorded the end.
    pub fn is_pending(&self) -> bool {
        self.info.status.starts_with("pending-") || self.is("uninstalling")
    }

    /// A release that Helm 3 made stays on client-side apply.
    pub fn applies_on_server(&self) -> bool {
        self.apply_method == "ssa"
    }

    /// The revision that Helm says this one went back to.
    pub fn restores(&self) -> Option<u32> {
        self.info.description.strip_prefix("Rollback to ")?.parse().ok()
    }

    /// Parsing a large manifest takes time.
    pub fn objects(&self) -> Result<Vec<Object>, String> {
        let problem = |error| format!("the manifest of revision {}: {error}", self.number);
        manifest::read(&self.manifest).map_err(problem)
    }

    /// The hooks of an event such as `pre-install`, in the order in which they run.
    pub fn hooks_for(&self, event: &str) -> Vec<&Hook> {
        let is_due = |hook: &&Hook| hook.events.iter().any(|it| it == event);
        let mut due: Vec<_> = self.hooks.iter().filter(is_due).collect();
        due.sort_by_key(|hook| (hook.weight, &hook.name));
        due
    }
}

impl Hook {
    pub const BEFORE_CREATION: &str = "before-hook-creation";
    pub const ON_SUCCESS: &str = "hook-succeeded";
    pub const ON_FAILURE: &str = "hook-failed";

    pub fn objects(&self) -> Result<Vec<Object>, String> {
        manifest::read(&self.manifest).map_err(|error| format!("hook {}: {error}", self.name))
    }

    pub fn is_deleted(&self, when: &str) -> bool {
        let is_default = self.delete_policies.is_empty() && when == Self::BEFORE_CREATION;
        is_default || self.delete_policies.iter().any(|policy| policy == when)
    }

    /// Whether the Helm that made this revision started the hook.
    pub fn was_started(&self) -> bool {
        !self.last_run.phase.is_empty()
    }
}

fn unpack(record: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let (packed, mut json) = (BASE64_STANDARD.decode(record).map_err(|_| Unreadable)?, Vec::new());
    let read = GzDecoder::new(&*packed).take(MAX_RECORD_BYTES).read_to_end(&mut json);
    read.map(|_| json).map_err(|_| Unreadable)
}
