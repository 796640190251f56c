//! Helm's formats: charts, their values, repositories' indexes, and the records of releases.
//!
//! Helm never reads a caller's archive. It reads one that is built here from the files that were
//! checked, with no links, so that the two readers cannot disagree on what a chart holds.

pub mod ignore;
pub mod index;
pub mod manifest;
pub mod release;
mod schema;
#[cfg(test)]
mod tests;
pub mod values;

use std::io::Read;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use self::ignore::Ignored;
use crate::archive::{self, Archive, survey};
use crate::blob::{Blob, Spool};
use crate::yaml;

pub const METADATA_FILE: &str = "Chart.yaml";
pub const MAX_PACKED_BYTES: u64 = 20 << 20;
/// This limit and the next are Helm's own.
const MAX_UNPACKED_BYTES: u64 = 100 << 20;
const MAX_FILE_BYTES: u64 = 5 << 20;
const MAX_NESTING: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is larger than the limit of {} MiB for a chart", MAX_PACKED_BYTES >> 20)]
    TooLarge,
    #[error("with its subcharts, it unpacks to more than the limit of {} MiB", MAX_UNPACKED_BYTES >> 20)]
    UnpacksTooLarge,
    #[error("its subcharts are nested deeper than the limit of {MAX_NESTING}")]
    TooDeep,
    #[error("it has no {METADATA_FILE}, so it is not a Helm chart")]
    NotAChart,
    #[error("the link {0:?} leads to no file of the chart; replace it with a copy")]
    Link(String),
    #[error("{path}: {problem}")]
    File { path: String, problem: String },
    #[error(transparent)]
    Archive(archive::Error),
}

impl From<archive::Error> for Error {
    fn from(error: archive::Error) -> Self {
        match error {
            archive::Error::LinkEscapes(path) => Self::Link(path),
            other => Self::Archive(other),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Archive(error.into())
    }
}

/// What `Chart.yaml` says.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub version: String,
    pub app_version: Option<String>,
    pub description: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub dependencies: Option<Vec<Dependency>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Dependency {
    pub name: String,
}

pub struct Chart {
    pub metadata: Metadata,
    /// The tar.gz to give to Helm.
    pub packed: Blob,
    /// The path of a schema that would make Helm read a file or fetch a URL to validate values.
    pub outward_schema: Option<String>,
    files: Archive,
}

/// Copies a chart's files, and those of its packed subcharts, within one budget.
struct Packer {
    budget: u64,
    outward_schema: Option<String>,
}

impl Chart {
    /// Tells a chart from a charm or a bundle by its file names, and checks nothing else. `None`
    /// is for what cannot be read within a chart's limits.
    pub fn looks_like_one(blob: &Blob) -> Option<bool> {
        let names = if blob.size() > MAX_PACKED_BYTES { None } else { file_names(blob) }?;
        let depth_of = |file: &str| {
            let paths = names.iter().filter_map(|name| archive::normalise(name).ok());
            let found = paths.filter(|path| path.rsplit('/').next() == Some(file));
            found.map(|path| path.matches('/').count()).min().unwrap_or(usize::MAX)
        };
        Some(
            depth_of(METADATA_FILE) < depth_of("metadata.yaml").min(depth_of("bundle.yaml")).min(2),
        )
    }

    /// A zip stands for a chart's folder, so its `.helmignore` applies.
    pub fn open(blob: &Blob) -> Result<Self, Error> {
        if blob.size() > MAX_PACKED_BYTES {
            return Err(Error::TooLarge);
        }
        let files = Archive::open_within(blob, MAX_UNPACKED_BYTES)?.unwrapped()?;
        let metadata = text(&files, METADATA_FILE)?.ok_or(Error::NotAChart)?;
        let metadata = yaml::parse(&metadata).map_err(in_file(METADATA_FILE))?;
        let mut ignored = Ignored::default();
        if blob.head().starts_with(b"PK") {
            let rules = text(&files, ignore::FILE)?.unwrap_or_default();
            ignored = Ignored::parse(&rules).map_err(in_file(ignore::FILE))?;
        }
        let mut packer = Packer { budget: MAX_UNPACKED_BYTES, outward_schema: None };
        let packed = packer.pack(&files, &ignored, &[])?;
        Ok(Self { metadata, packed, outward_schema: packer.outward_schema, files })
    }

    /// Empty if the chart has no such file.
    pub fn text(&self, path: &str) -> Result<String, Error> {
        Ok(text(&self.files, path)?.unwrap_or_default())
    }

    pub fn readme(&self) -> Result<String, Error> {
        let is_readme = |path: &&str| {
            ["readme.md", "readme.txt", "readme"].iter().any(|it| path.eq_ignore_ascii_case(it))
        };
        self.files.paths().find(is_readme).map_or(Ok(String::new()), |path| self.text(path))
    }
}

impl Packer {
    /// `within` has the paths of the archives that hold these files.
    fn pack(&mut self, files: &Archive, ignored: &Ignored, within: &[&str]) -> Result<Blob, Error> {
        if within.len() > MAX_NESTING {
            return Err(Error::TooDeep);
        }
        let mut tar = tar::Builder::new(GzEncoder::new(Spool::default(), Compression::fast()));
        for path in files.paths().filter(|path| !ignored.has(path)) {
            let trail = [within, &[path]].concat();
            let content = files.read(path, MAX_FILE_BYTES)?;
            let content = content.ok_or_else(|| Error::Link(trail.join("/")))?;
            // Each header counts, so that a great many empty files use up the budget too.
            let cost = content.len() as u64 + size_of::<tar::Header>() as u64;
            self.budget = self.budget.checked_sub(cost).ok_or(Error::UnpacksTooLarge)?;
            let content = self.checked(content.into(), &trail)?;
            let mut header = tar::Header::new_gnu();
            header.set_size(content.size());
            header.set_mode(0o644);
            tar.append_data(&mut header, format!("chart/{path}"), content.reader())?;
        }
        Ok(tar.into_inner()?.finish()?.finish()?)
    }

    fn checked(&mut self, content: Bytes, trail: &[&str]) -> Result<Blob, Error> {
        let path = trail.join("/");
        match path.rsplit('/').collect::<Vec<_>>()[..] {
            [name, "charts", ..] if name.ends_with(".tgz") && !name.starts_with(['.', '_']) => {
                let files = Archive::open_within(&content.into(), self.budget);
                let files = files.and_then(Archive::unwrapped).map_err(in_file(&path))?;
                self.pack(&files, &Ignored::default(), trail)
            }
            [name @ (METADATA_FILE | values::FILE | schema::FILE), ..] => {
                let text = yaml::decode(&content).map_err(in_file(&path))?.into_owned();
                if name == schema::FILE && schema::reaches_out(&text).map_err(in_file(&path))? {
                    self.outward_schema.get_or_insert(path);
                }
                Ok(Bytes::from(text).into())
            }
            _ => Ok(content.into()),
        }
    }
}

fn file_names(blob: &Blob) -> Option<Vec<String>> {
    if blob.head().starts_with(b"PK") {
        let zip = survey::zip(blob, MAX_UNPACKED_BYTES).ok()?;
        return Some(zip.file_names().flatten().map(Into::into).collect());
    }
    let unpacked = || MultiGzDecoder::new(blob.reader()).take(MAX_UNPACKED_BYTES);
    survey::tar(unpacked(), MAX_UNPACKED_BYTES).ok()?;
    let mut tar = tar::Archive::new(unpacked());
    let entries = tar.entries().ok()?.map_while(Result::ok);
    Some(entries.map(|entry| String::from_utf8_lossy(&entry.path_bytes()).into_owned()).collect())
}

fn text(files: &Archive, path: &str) -> Result<Option<String>, Error> {
    let decode = |bytes: Vec<u8>| Ok(yaml::decode(&bytes).map_err(in_file(path))?.into_owned());
    files.read(path, MAX_FILE_BYTES)?.map(decode).transpose()
}

fn in_file<E: ToString>(path: &str) -> impl Fn(E) -> Error {
    move |problem| Error::File { path: path.to_owned(), problem: problem.to_string() }
}
