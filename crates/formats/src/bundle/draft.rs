//! A bundle's documents and overlays, merged in order by Juju's rules and not yet checked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::document::{ApplicationEntry, Document, Entries, Field, MachineEntry, SaasEntry};
use super::findings::{Error, Findings, Origin, Place};
use super::merge::Merger;
use super::{CharmSource, listing, wording};
use crate::names::Base;
use crate::yaml;

pub const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_APPLICATIONS: usize = 1000;
/// Aliases let a small file hold many values, and overlays add up.
const MAX_VALUES: usize = 250_000;
/// A bundle or overlay file.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    /// The file's path among the source's files. It may be empty.
    pub path: &'a str,
    pub bytes: &'a [u8],
}

/// A request's settings for one application. They override the bundle and its overlays.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Parameters {
    /// A null unsets an option. Text is never read as an include.
    pub config: Map<String, Value>,
    pub scale: Option<u32>,
}

#[derive(Default)]
pub struct Draft {
    pub(super) kind: Field<String>,
    pub(super) description: Field<String>,
    pub(super) series: Field<String>,
    pub(super) default_base: Field<String>,
    pub(super) applications: BTreeMap<String, (ApplicationEntry, Place)>,
    pub(super) machines: BTreeMap<String, (MachineEntry, Place)>,
    pub(super) saas: Entries<SaasEntry>,
    pub(super) relations: Vec<(Vec<String>, Place)>,
    /// Applications with no body in the first document, where there is nothing to remove.
    pub(super) bodiless: BTreeMap<String, Place>,
    /// The path of each file that was named at any point, even if an overlay then replaced it.
    pub(super) mentioned: BTreeSet<String>,
    pub(super) findings: Findings,
    pub(super) overlays: usize,
    /// The application of a lone charm, and the units that it gets if nothing states a count.
    lone: Option<(String, u32)>,
    documents: usize,
    values: usize,
}

impl Draft {
    pub fn of_bundle(text: Text<'_>) -> Result<Self, Error> {
        let mut draft = Self::default();
        let name = draft.add_file(text, "the bundle")?;
        if draft.documents == 0 { Err(format!("{name} is empty").into()) } else { Ok(draft) }
    }

    /// A bundle of one application.
    pub fn of_charm(
        name: &str,
        charm: CharmSource,
        base: Option<Base>,
        units: u32,
        trust: bool,
    ) -> Self {
        let (charm, channel, revision) = match charm {
            CharmSource::Local(path) if path.starts_with('/') => (path, None, None),
            CharmSource::Local(path) => (format!("./{path}"), None, None),
            CharmSource::Charmhub(charm) => (charm.name, charm.channel, charm.revision),
        };
        let entry = ApplicationEntry {
            charm: Field::given(Some(charm)),
            channel: Field::given(channel),
            revision: Field::given(revision.map(|revision| revision.to_string())),
            base: Field::given(base.map(|base| base.to_string())),
            trust: Field::given(Some(trust)),
            ..ApplicationEntry::default()
        };
        let applications = [(name.to_owned(), (entry, Place::default()))].into();
        Self { applications, lone: Some((name.to_owned(), units)), documents: 1, ..Self::default() }
    }

    pub fn overlay(&mut self, text: Text<'_>) -> Result<(), Error> {
        self.overlays += 1;
        let before = self.documents;
        let name = self.add_file(text, &format!("overlay {}", self.overlays))?;
        if self.documents == before {
            self.findings.about_the_whole();
            self.findings.warn(&Place::default(), format_args!("{name} is empty"));
        }
        Ok(())
    }

    pub fn has_application(&self, name: &str) -> bool {
        self.applications.contains_key(name)
    }

    /// Returns the applications whose number of units nothing states. Each gets its `earlier`
    /// count, if it has one. Call this after [`Self::amend`].
    pub fn fill_in_counts(&mut self, earlier: &BTreeMap<String, u32>) -> BTreeSet<String> {
        let mut uncounted = BTreeSet::new();
        for (name, (entry, _)) in &mut self.applications {
            if entry.num_units.text().is_none() {
                let lone = self.lone.iter().find(|(lone, _)| lone == name).map(|(_, units)| units);
                entry.num_units.value = earlier.get(name).or(lone).map(u32::to_string);
                uncounted.insert(name.clone());
            }
        }
        uncounted
    }

    pub fn amend(&mut self, parameters: BTreeMap<String, Parameters>) {
        let known = listing(self.applications.keys());
        for (name, Parameters { config, scale }) in parameters {
            let Some((entry, _)) = self.applications.get_mut(&name) else {
                self.findings.about("the parameters for", &name);
                let problem = format_args!("there is no such application (there are: {known})");
                self.findings.refuse(&Place::default(), problem);
                continue;
            };
            for (key, value) in config {
                let value = Some(value).filter(|value| !value.is_null());
                entry.options.value.get_or_insert_default().insert(key, Field::given(value));
            }
            if let Some(scale) = scale {
                entry.num_units = Field::given(Some(scale.to_string()));
            }
        }
    }

    /// Merges a file's documents into the draft, and returns the file's name for messages.
    fn add_file(&mut self, text: Text<'_>, unnamed: &str) -> Result<String, Error> {
        let name = if text.path.is_empty() { unnamed } else { text.path }.to_owned();
        if text.bytes.len() as u64 > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(format!("{name} is larger than the limit of {limit} MiB").into());
        }
        let origin = Arc::new(Origin { path: text.path.to_owned(), name: name.clone() });
        let file = Place { file: Some(origin.clone()), line: 0 };
        let text = yaml::decode(text.bytes).map_err(|error| format!("{name}: {error}"))?;
        let documents = yaml::juju::parse_all(&text).map_err(|complaint| {
            let mut findings = Findings::default();
            wording::report(&complaint, &file, &mut findings);
            findings.into_error()
        })?;
        for (document, remarks) in documents {
            remarks.iter().for_each(|remark| wording::report(remark, &file, &mut self.findings));
            self.add_document(document, &mut Merger { origin: &origin, values: 0 });
            if self.applications.len() > MAX_APPLICATIONS || self.values > MAX_VALUES {
                let limits = format!("{MAX_APPLICATIONS} applications or {MAX_VALUES} values");
                return Err(format!("{name} takes the source past the limit of {limits}").into());
            }
        }
        let paths: Vec<String> =
            self.references().into_iter().map(|reference| reference.path).collect();
        self.mentioned.extend(paths);
        Ok(name)
    }

    fn add_document(&mut self, document: Document, merger: &mut Merger<'_>) {
        let Document {
            bundle,
            description,
            series,
            default_base,
            applications,
            machines,
            saas,
            relations,
        } = document;
        // An overlay's description describes only the overlay, so the bundle keeps its own.
        if self.documents == 0 {
            merger.replace(&mut self.description, description);
        }
        merger.replace_if_set(&mut self.kind, bundle);
        merger.replace_if_set(&mut self.series, series);
        merger.replace_if_set(&mut self.default_base, default_base);

        let mut removed = self.add_applications(applications, merger);
        let consumed = saas.value.iter().flatten();
        removed.extend(
            consumed.filter(|(_, offer)| offer.value.is_none()).map(|(name, _)| name.clone()),
        );
        if saas.value.is_some() {
            merger.update(&mut self.saas, saas);
        }
        if !removed.is_empty() {
            let is_gone = |end: &String| removed.contains(end.split(':').next().unwrap_or(end));
            self.relations.retain(|(ends, _)| !ends.iter().any(is_gone));
        }
        for Field { value, place, .. } in relations.into_iter().flatten() {
            let ends = value.unwrap_or_default();
            merger.values += ends.len();
            self.relations.push((ends, merger.stamp(place)));
        }
        if let Some(machines) = machines.value {
            self.replace_machines(machines, merger);
        }
        self.documents += 1;
        self.values += merger.values;
    }

    /// Merges a document's applications, and returns the names of those that it removes.
    fn add_applications(
        &mut self,
        applications: Entries<ApplicationEntry>,
        merger: &mut Merger<'_>,
    ) -> BTreeSet<String> {
        let mut removed = BTreeSet::new();
        for (name, Field { value, place, .. }) in applications.value.into_iter().flatten() {
            let place = merger.stamp(place);
            self.findings.about("application", &name);
            match value {
                Some(later) => {
                    let new = || (ApplicationEntry::default(), place);
                    let (entry, _) = self.applications.entry(name).or_insert_with(new);
                    merger.application(entry, later, &mut self.findings);
                }
                None if self.documents == 0 => drop(self.bodiless.insert(name, place)),
                None => {
                    if self.applications.remove(&name).is_none() {
                        self.findings.warn(&place, "there is none to remove");
                    }
                    removed.insert(name);
                }
            }
        }
        removed
    }

    fn replace_machines(
        &mut self,
        machines: BTreeMap<String, Field<MachineEntry>>,
        merger: &mut Merger<'_>,
    ) {
        self.machines.clear();
        for (key, Field { value, place, .. }) in machines {
            let MachineEntry { series, base, constraints, annotations } = value.unwrap_or_default();
            let (mut machine, place) = (MachineEntry::default(), merger.stamp(place));
            merger.replace(&mut machine.series, series);
            merger.replace(&mut machine.base, base);
            merger.replace(&mut machine.constraints, constraints);
            merger.update(&mut machine.annotations, annotations);
            self.machines.insert(key, (machine, place));
        }
    }
}
