//! The entry file and all that it imports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use formats::listing;
use url::{Position, Url};

use super::Imports;
use super::cache::File;
use super::report::Report;
use super::tree::Item;
use super::upload::{self, Upload};
use crate::Place;

const MAX_FILES: usize = 100;
const MAX_DEPTH: usize = 16;
const MAX_NAME_BYTES: usize = 2048;

const VERSION: &str = "tosca_definitions_version";
const LATEST: &str = "tosca_simple_yaml_1_3";
const VERSIONS: [&str; 4] =
    ["tosca_simple_yaml_1_0", "tosca_simple_yaml_1_1", "tosca_simple_yaml_1_2", LATEST];
#[rustfmt::skip]
const KEYS: &[&str] = &[
    VERSION, "description", "metadata", "imports", "repositories", "dsl_definitions",
    "topology_template", "node_types", "policy_types", "data_types", "capability_types",
    "relationship_types", "interface_types", "artifact_types", "group_types", "namespace",
    "tosca_default_namespace", "template_name", "template_author", "template_version",
];
#[rustfmt::skip]
const TOPOLOGY_KEYS: &[&str] = &[
    "description", "inputs", "node_templates", "policies", "outputs", "substitution_mappings",
    "groups", "relationship_templates", "workflows",
];

#[derive(Default)]
pub struct Documents {
    /// The entry file first. A file's imports come in order, and before any of theirs.
    pub all: Vec<Document>,
    /// Paths that the upload lacks.
    pub missing: BTreeSet<String>,
    /// Whether an import failed, which explains any type that is not found.
    pub has_gaps: bool,
}

pub struct Document {
    pub root: Arc<Item>,
    source: Source,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Path(String),
    Url(Url),
}

struct Loader<'a> {
    upload: &'a Upload,
    imports: &'a mut dyn Imports,
    report: &'a Report,
    /// The files read so far. Each is read once, which also stops import cycles.
    seen: BTreeSet<Source>,
    documents: Documents,
}

impl Documents {
    pub fn load(upload: &Upload, imports: &mut dyn Imports, report: &Report) -> Self {
        let (seen, documents) = Default::default();
        let mut loader = Loader { upload, imports, report, seen, documents };
        match loader.add(Source::Path(upload.entry.clone())) {
            Ok(()) => loader.follow(0, 1),
            Err(cause) => report.refuse_at(Place { file: upload.entry.clone(), line: 0 }, cause),
        }
        loader.documents
    }

    /// Repository URLs by name. The entry file's definitions override those of its imports.
    pub fn repositories(&self, report: &Report) -> BTreeMap<String, String> {
        let mut repositories = BTreeMap::new();
        for (name, item) in
            self.all.iter().rev().flat_map(|document| report.map(&document.root, "repositories"))
        {
            match item.or_its("url").and_then(Item::text) {
                Some(url) => drop(repositories.insert(name.to_owned(), url.to_owned())),
                None => report.refuse(item, format!("the repository `{name}` needs a URL")),
            }
        }
        repositories
    }
}

impl Document {
    pub fn has_occurrences(&self) -> bool {
        self.root.get(VERSION).and_then(Item::text) == Some(LATEST)
    }

    pub fn topology(&self, report: &Report) -> Option<&Item> {
        let Some(topology) = self.root.get("topology_template") else {
            report.refuse(&self.root, "there is no `topology_template`, so nothing to deploy");
            return None;
        };
        report.keys(topology, "`topology_template`", TOPOLOGY_KEYS);
        report.unused(topology, &["groups", "relationship_templates", "workflows"]);
        Some(topology)
    }

    fn check(&self, report: &Report) {
        report.keys(&self.root, "a TOSCA file", KEYS);
        let version = self.root.get(VERSION);
        if !version.and_then(Item::text).is_some_and(|version| VERSIONS.contains(&version)) {
            let message = format!("`{VERSION}` must be one of {}", listing(VERSIONS));
            report.refuse(version.unwrap_or(&self.root), message);
        }
    }

    /// Resolves an item of `imports`, which is a path or `{file: path}`, with or without a name.
    fn locate(&self, import: &Item) -> Result<Source, String> {
        let named = import.only_entry().filter(|(key, _)| *key != "file");
        let import = named.map_or(import, |(_, definition)| definition);
        let file = import.or_its("file").and_then(Item::text);
        let file =
            file.filter(|file| file.len() <= MAX_NAME_BYTES).ok_or("give a path or a URL")?;
        if import.has("namespace_prefix") {
            return Err("`namespace_prefix` is not supported; use the types' own names".to_owned());
        }
        let url = if let Some(name) = import.get("repository") {
            let repository = self.root.get("repositories").and_then(|all| all.get(name.text()?));
            let base = repository.and_then(|repository| repository.or_its("url")?.text());
            let base = base.ok_or("its repository is not among this file's `repositories`")?;
            Url::parse(&format!("{}/{file}", base.trim_end_matches('/')))
        } else {
            match &self.source {
                Source::Url(base) => base.join(file),
                Source::Path(_) if file.contains(':') => Url::parse(file),
                Source::Path(path) => return upload::inside(path, file).map(Source::Path),
            }
        };
        let url = url.map_err(|error| format!("the URL is not valid: {error}"))?;
        if !matches!(url.scheme(), "http" | "https") {
            let remedy = "upload the file, and import it by a relative path";
            return Err(format!("only http and https URLs can be imported; {remedy}"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err("the URL cannot hold a user name or a password".to_owned());
        }
        Ok(Source::Url(url))
    }
}

impl Source {
    /// The source's name for messages. It omits a URL's query, which may hold a token.
    fn name(&self) -> &str {
        match self {
            Self::Path(path) => path,
            Self::Url(url) => &url[..Position::AfterPath],
        }
    }
}

impl Loader<'_> {
    fn follow(&mut self, index: usize, depth: usize) {
        let Some(document) = self.documents.all.get(index) else { return };
        let imports = self.report.list(&document.root, "imports").iter();
        let imports: Vec<_> =
            imports.map(|import| (import.place(), document.locate(import))).collect();
        let first = self.documents.all.len();
        for (place, source) in imports {
            let added = match source {
                Ok(source) if self.seen.contains(&source) => Ok(()),
                Ok(_) if depth > MAX_DEPTH => {
                    Err(format!("imports nest more than {MAX_DEPTH} deep"))
                }
                Ok(_) if self.seen.len() > MAX_FILES => {
                    Err(format!("there are more than {MAX_FILES} imported files"))
                }
                Ok(source) => {
                    self.add(source.clone()).map_err(|cause| format!("{}: {cause}", source.name()))
                }
                Err(cause) => Err(cause),
            };
            if let Err(cause) = added {
                self.documents.has_gaps = true;
                self.report.refuse_at(place, format!("cannot import: {cause}"));
            }
        }
        for index in first..self.documents.all.len() {
            self.follow(index, depth + 1);
        }
    }

    fn add(&mut self, source: Source) -> Result<(), String> {
        if self.report.is_spent() {
            return Ok(());
        }
        self.seen.insert(source.clone());
        let bytes = self.read(&source)?;
        let file = match &source {
            Source::Url(_) => File::read_shared(source.name(), bytes),
            // An uploaded file may hold secrets, so it is not cached.
            Source::Path(path) => File::read(path, bytes),
        };
        let file = file.map_err(|error| error.to_string())?;
        let root = file.root.clone();
        if !root.is_map() {
            return Err(format!("it is not a TOSCA file, which is a map that has `{VERSION}`"));
        }
        if let Some(repetition) = &file.repetition {
            self.report.warn(&root, format!("the last of two equal keys is used: {repetition}"));
        }
        if self.report.afford(&root, file.weight) {
            let document = Document { root, source };
            document.check(self.report);
            self.documents.all.push(document);
        }
        Ok(())
    }

    fn read(&mut self, source: &Source) -> Result<Bytes, String> {
        match source {
            Source::Url(url) => self.imports.fetch(url.as_str()).and_then(upload::bounded),
            Source::Path(path) => self.upload.read(path)?.ok_or_else(|| {
                self.documents.missing.insert(path.clone());
                "the upload has no such file".to_owned()
            }),
        }
    }
}
