//! What a caller sends: a YAML file with the files beside it, or a CSAR.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use formats::archive::Archive;
use formats::{paths, yaml};

use super::Imports;
use super::documents::Documents;
use super::report::Report;

pub const MAX_FILE_BYTES: usize = 4 << 20;
const META: &str = "TOSCA-Metadata/TOSCA.meta";

pub struct Upload {
    /// The entry file's path in the upload.
    pub(super) entry: String,
    content: Content,
}

enum Content {
    Files(BTreeMap<String, Bytes>),
    Csar(Archive),
    Unreadable(String),
}

impl Upload {
    /// This checks every entry of a CSAR, so call it on a blocking thread.
    pub fn new(name: &str, main: Bytes, files: BTreeMap<String, Bytes>) -> Self {
        let name = name.rsplit('/').next().filter(|name| !matches!(*name, "" | "." | ".."));
        let entry = name.unwrap_or("template").to_owned();
        if Archive::looks_like_one(&main) {
            return match open_csar(main) {
                Ok((entry, archive)) => Self { entry, content: Content::Csar(archive) },
                Err(cause) => Self { entry, content: Content::Unreadable(cause) },
            };
        }
        let files = files.into_iter().map(|(path, bytes)| (paths::clean(&path), bytes));
        let content = Content::Files(files.chain([(entry.clone(), main)]).collect());
        Self { entry, content }
    }

    /// A file by its path from the entry file, if the upload has it.
    pub fn file(&self, path: &str) -> Result<Option<Bytes>, String> {
        self.read(&inside(&self.entry, path)?)
    }

    /// The paths that imports and contexts name, and that could be added to the upload.
    pub fn missing(&self) -> BTreeSet<String> {
        let Content::Files(files) = &self.content else { return BTreeSet::new() };
        let Documents { all, mut missing, .. } =
            Documents::load(self, &mut Offline, &Report::default());
        for document in &all {
            document.root.walk(&mut |key, item| {
                if key == "context"
                    && let Some(path) = item.get("default").unwrap_or(item).get("path")
                    && let Some(Ok(path)) = path.text().map(|path| inside(&self.entry, path))
                    && !files.contains_key(&path)
                {
                    missing.insert(path);
                }
            });
        }
        missing
    }

    /// A file by its path from the upload's top.
    pub(super) fn read(&self, path: &str) -> Result<Option<Bytes>, String> {
        match &self.content {
            Content::Files(files) => files.get(path).cloned().map(bounded).transpose(),
            Content::Csar(archive) => match archive.read(path, MAX_FILE_BYTES as u64) {
                Ok(content) => Ok(content.map(Bytes::from)),
                Err(error) => Err(error.to_string()),
            },
            Content::Unreadable(cause) => Err(cause.clone()),
        }
    }
}

/// Resolves `written` against the folder of `file`, and refuses a path that leaves the upload.
pub fn inside(file: &str, written: &str) -> Result<String, String> {
    let path = paths::beside(file, written);
    if paths::within(".", &path).is_none() || path.contains(['\\', ':']) {
        return Err("the path leads outside the upload; give a relative path within it".to_owned());
    }
    Ok(path)
}

pub fn bounded(file: Bytes) -> Result<Bytes, String> {
    if file.len() > MAX_FILE_BYTES {
        return Err(format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    Ok(file)
}

fn open_csar(bytes: Bytes) -> Result<(String, Archive), String> {
    let archive =
        Archive::open(bytes.into()).and_then(Archive::unwrapped).map_err(|e| e.to_string())?;
    let meta = archive.read(META, MAX_FILE_BYTES as u64).map_err(|e| e.to_string())?;
    let meta = meta.ok_or_else(|| format!("a CSAR needs {META}, to name its entry file"))?;
    let meta = yaml::decode(&meta).map_err(|error| format!("{META}: {error}"))?;
    let mut lines = meta.lines();
    let entry = lines.find_map(|line| line.strip_prefix("Entry-Definitions:"));
    let entry = entry.ok_or_else(|| format!("{META} needs a line `Entry-Definitions: FILE`"))?;
    Ok((inside("", entry.trim().trim_matches(['"', '\'']))?, archive))
}

/// Fetches nothing. A file at a URL cannot import from the upload, so `missing` does not need it.
struct Offline;

impl Imports for Offline {
    fn fetch(&mut self, _: &str) -> Result<Bytes, String> {
        Ok(Bytes::new())
    }
}
