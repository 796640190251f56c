//! Zip and tar.gz archives from callers, checked once and then held as a zip, the form Juju takes.
//!
//! Holding an [`Archive`] proves that no entry or link leaves its folder, that every checksum
//! matches, and that it unpacks within the limits.

mod builder;
mod comparison;
pub(crate) mod survey;

use std::collections::BTreeMap;
use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use zip::ZipArchive;
use zip::result::ZipError;

pub use self::builder::Builder;
pub use self::comparison::have_same_files;
use super::blob::{Blob, Reader, ScratchError};
use super::paths;

const MAX_ENTRIES: usize = 100_000;
/// An archive may unpack to this, or to a multiple of its own size if that is more.
const MAX_UNPACKED_BYTES: u64 = 2 << 30;
const MAX_GROWTH: u64 = 4;
/// The limit for an entry's name, and for a link's target.
const MAX_PATH_BYTES: usize = 4096;
/// The limit for all of a tar's names and link targets. They compress well, and stay in memory.
const MAX_ALL_PATHS_BYTES: usize = 16 << 20;
/// The limit for one tar entry's header, including its extended attributes.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_LINK_HOPS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is neither a zip nor a tar.gz archive")]
    UnknownFormat,
    #[error("the entry {0:?} leaves the archive's folder; pack it again with relative paths")]
    Escapes(String),
    #[error(
        "the link {0:?} points outside the folder; replace it with a copy, or name it in .jujuignore"
    )]
    LinkEscapes(String),
    #[error("the entry {0:?} appears twice, or lies beneath a file or link")]
    Collides(String),
    #[error("the entry {0:?} is not a file, a folder or a symbolic link")]
    Unsupported(String),
    #[error("it has more than the limit of {MAX_ENTRIES} entries")]
    TooManyEntries,
    #[error("it unpacks to more than the limit of {}", in_units(*.0))]
    TooLarge(u64),
    #[error("an entry's name or link is longer than the limit of {MAX_PATH_BYTES} bytes")]
    PathTooLong,
    #[error("its names and links come to more than the limit of {} MiB", MAX_ALL_PATHS_BYTES >> 20)]
    PathsTooLong,
    #[error("an entry's header is larger than the limit of {} MiB", MAX_HEADER_BYTES >> 20)]
    HeaderTooLarge,
    #[error("{path} is larger than the limit of {limit} bytes")]
    FileTooLarge { path: String, limit: u64 },
    #[error("the archive is damaged: {0}")]
    Zip(ZipError),
    #[error("the archive is damaged: {0}")]
    Io(io::Error),
    #[error(transparent)]
    Scratch(ScratchError),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().map_or_else(Self::Io, Self::Scratch)
    }
}

impl From<ZipError> for Error {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            other => Self::Zip(other),
        }
    }
}

#[derive(Clone)]
pub struct Archive {
    zip: ZipArchive<Reader>,
    /// The index in `zip` of each file and link, by normalised path.
    entries: BTreeMap<String, usize>,
}

impl Archive {
    pub fn looks_like_one(bytes: &[u8]) -> bool {
        matches!(bytes, [b'P', b'K', 3 | 5, ..] | [0x1f, 0x8b, ..])
    }

    pub fn open(blob: Blob) -> Result<Self, Error> {
        Self::open_within(&blob, unpacked_limit(&blob))
    }

    /// Opens an archive that may unpack to at most `limit` bytes.
    pub fn open_within(blob: &Blob, limit: u64) -> Result<Self, Error> {
        match blob.head() {
            [b'P', b'K', ..] => Self::from_zip_within(blob, limit),
            [0x1f, 0x8b, ..] => Self::from_tar_gz(blob, limit),
            _ => Err(Error::UnknownFormat),
        }
    }

    /// The paths of its files and links, in order.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The archive as a zip.
    pub fn blob(&self) -> Blob {
        self.zip.clone().into_inner().blob().clone()
    }

    pub fn contains(&self, path: &str) -> bool {
        self.entries.contains_key(path)
    }

    pub fn has_folder(&self, folder: &str) -> bool {
        self.beneath(folder).next().is_some()
    }

    /// Reads a file of at most `limit` bytes. Returns `None` if the archive has no such file.
    pub fn read(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        let Some(index) = self.follow(path)? else { return Ok(None) };
        let mut content = Vec::new();
        self.zip.clone().by_index(index)?.take(limit + 1).read_to_end(&mut content)?;
        if content.len() as u64 > limit {
            return Err(Error::FileTooLarge { path: path.to_owned(), limit });
        }
        Ok(Some(content))
    }

    /// Unpacks a file of any size. Returns `None` if the archive has no such file.
    pub fn extract(&self, path: &str) -> Result<Option<Blob>, Error> {
        let Some(index) = self.follow(path)? else { return Ok(None) };
        Ok(Some(Blob::copy_of(self.zip.clone().by_index(index)?)?))
    }

    /// One folder as an archive of its own.
    pub fn subtree(&self, folder: &str) -> Result<Self, Error> {
        Self::from_zip(&self.copy(self.beneath(folder))?)
    }

    /// Steps into the folder that wraps everything, as `tar czf x.tgz x/` leaves it.
    pub fn unwrapped(self) -> Result<Self, Error> {
        let is_finder_litter = |top: &str| top == "__MACOSX" || top.starts_with("._");
        let tops = self.entries.keys().filter_map(|path| path.split('/').next());
        let mut tops = tops.filter(|top| !is_finder_litter(top));
        match tops.next() {
            Some(only) if !self.contains(only) && tops.all(|top| top == only) => self.subtree(only),
            _ => Ok(self),
        }
    }

    /// The file at `path`, or at the end of the links that start there.
    fn follow(&self, path: &str) -> Result<Option<usize>, Error> {
        let (mut zip, mut path) = (self.zip.clone(), path.to_owned());
        for _ in 0..MAX_LINK_HOPS {
            let Some(&index) = self.entries.get(&path) else { break };
            if !zip.by_index_raw(index)?.is_symlink() {
                return Ok(Some(index));
            }
            path = paths::beside(&path, &link_target(zip.by_index(index)?)?);
        }
        Ok(None)
    }

    fn beneath(&self, folder: &str) -> impl Iterator<Item = (&str, usize)> {
        let prefix = format!("{folder}/");
        let following = self.entries.range(prefix.clone()..);
        following.map_while(move |(path, &index)| Some((path.strip_prefix(&prefix)?, index)))
    }

    fn copy<'a>(&self, entries: impl Iterator<Item = (&'a str, usize)>) -> Result<Blob, Error> {
        let mut source = self.zip.clone();
        let mut builder = Builder::default();
        for (path, index) in entries {
            if source.by_index_raw(index)?.is_symlink() {
                builder.link(path, &link_target(source.by_index(index)?)?)?;
            } else {
                builder.copy(path, source.by_index_raw(index)?)?;
            }
        }
        builder.finish()
    }

    fn from_zip(blob: &Blob) -> Result<Self, Error> {
        Self::from_zip_within(blob, unpacked_limit(blob))
    }

    fn from_zip_within(blob: &Blob, limit: u64) -> Result<Self, Error> {
        let mut zip = survey::zip(blob, limit)?;
        let mut entries = BTreeMap::new();
        let mut budget = limit;
        // A repeated name hides an entry from these checks, so only a copy is safe to pass on.
        let mut needs_copy = zip.has_duplicate_names();
        for index in 0..zip.len() {
            let entry = zip.by_index(index)?;
            let name = entry.name()?.into_owned();
            let path = normalise(&name)?;
            needs_copy |= path != name.trim_end_matches('/');
            if entry.is_dir() {
                continue;
            } else if entry.is_symlink() {
                check_link(&path, &link_target(entry)?)?;
            } else {
                let size = io::copy(&mut entry.take(budget + 1), &mut io::sink())?;
                budget = budget.checked_sub(size).ok_or(Error::TooLarge(limit))?;
            }
            if path.is_empty() || entries.insert(path, index).is_some() {
                return Err(Error::Collides(name));
            }
        }
        let archive = Self { zip, entries };
        if let Some(path) = archive.entries.keys().find(|path| archive.has_folder(path)) {
            return Err(Error::Collides(path.clone()));
        }
        if needs_copy {
            let entries = archive.entries.iter().map(|(path, &index)| (path.as_str(), index));
            return Self::from_zip(&archive.copy(entries)?);
        }
        Ok(archive)
    }

    fn from_tar_gz(blob: &Blob, limit: u64) -> Result<Self, Error> {
        survey::tar(MultiGzDecoder::new(blob.reader()), limit)?;
        let mut builder = Builder::default();
        builder.add_tar(&mut tar::Archive::new(MultiGzDecoder::new(blob.reader())))?;
        Self::from_zip(&builder.finish()?)
    }
}

fn unpacked_limit(packed: &Blob) -> u64 {
    MAX_UNPACKED_BYTES.max(packed.size().saturating_mul(MAX_GROWTH))
}

fn in_units(bytes: u64) -> String {
    if bytes >> 30 > 0 { format!("{} GiB", bytes >> 30) } else { format!("{} MiB", bytes >> 20) }
}

/// The path without `.` and empty components. Windows tools separate with backslashes.
pub fn normalise(name: &str) -> Result<String, Error> {
    let parts: Vec<&str> = name.split(['/', '\\']).filter(|p| !matches!(*p, "" | ".")).collect();
    let absolute = matches!(name.as_bytes(), [b'/' | b'\\', ..] | [_, b':', ..]);
    if absolute || parts.contains(&"..") || name.contains('\0') {
        return Err(Error::Escapes(name.to_owned()));
    }
    Ok(parts.join("/"))
}

fn link_target(entry: impl Read) -> Result<String, Error> {
    let target = io::read_to_string(entry.take(MAX_PATH_BYTES as u64 + 1))?;
    if target.len() > MAX_PATH_BYTES { Err(Error::PathTooLong) } else { Ok(target) }
}

/// Allows `..` only at the start of a link's target. A later `..` could follow another link, and
/// then counting components would not show where the target ends.
fn check_link(path: &str, target: &str) -> Result<(), Error> {
    let parts: Vec<&str> = target.split('/').filter(|p| !matches!(*p, "" | ".")).collect();
    let climbs = parts.iter().take_while(|part| **part == "..").count();
    let depth = path.matches('/').count();
    if target.starts_with('/') || climbs > depth || parts[climbs..].contains(&"..") {
        return Err(Error::LinkEscapes(path.to_owned()));
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn archive_of(files: &[(&str, &str)]) -> Result<Archive, Error> {
        let mut builder = Builder::default();
        for (path, content) in files {
            match content.strip_prefix("-> ") {
                Some(target) => builder.link(path, target)?,
                None => builder.file(path, true, content.as_bytes())?,
            }
        }
        Archive::open(builder.finish()?)
    }

    #[test]
    fn refuses_entries_that_leave_the_folder() {
        for name in ["../x", "a/../../x", "/etc/x", "..\\x", "C:\\x"] {
            assert!(matches!(archive_of(&[(name, "")]), Err(Error::Escapes(_))), "{name}");
        }
    }

    #[test]
    fn refuses_links_that_leave_the_folder_even_through_other_links() {
        let cases: [&[_]; 3] = [
            &[("l", "-> /etc")],
            &[("a/l", "-> ../..")],
            &[("a/up", "-> .."), ("l", "-> a/up/..")],
        ];
        for files in cases {
            assert!(matches!(archive_of(files), Err(Error::LinkEscapes(_))), "{files:?}");
        }
        assert!(matches!(archive_of(&[("l", "-> ."), ("l/x", "-> ..")]), Err(Error::Collides(_))));
    }

    #[test]
    fn a_subtree_keeps_links_and_modes_and_is_judged_on_its_own() {
        let files = [("c/dispatch", "run"), ("c/hooks/start", "-> ../dispatch"), ("c2/x", "")];
        let mut inner = archive_of(&files).unwrap().subtree("c").unwrap();
        assert_eq!(inner.entries.keys().collect::<Vec<_>>(), ["dispatch", "hooks/start"]);
        assert!(inner.zip.by_name("hooks/start").unwrap().is_symlink());
        assert_eq!(inner.zip.by_name("dispatch").unwrap().unix_mode().unwrap() & 0o777, 0o755);

        let shared = archive_of(&[("c/lib", "-> ../lib"), ("lib/x", "")]).unwrap();
        assert!(matches!(shared.subtree("c"), Err(Error::LinkEscapes(_))));
    }

    #[test]
    fn a_wrapped_tar_gz_reads_like_a_zip() {
        let gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let mut tar = tar::Builder::new(gzip);
        let mut header = tar::Header::new_gnu();
        header.set_size(2);
        header.set_mode(0o644);
        tar.append_data(&mut header, "./wrapper/a.txt", &b"hi"[..]).unwrap();
        let bytes = tar.into_inner().unwrap().finish().unwrap();

        let archive = Archive::open(Blob::copy_of(&*bytes).unwrap()).unwrap().unwrapped().unwrap();
        assert_eq!(archive.read("a.txt", 2).unwrap().unwrap(), b"hi");
        assert!(matches!(archive.read("a.txt", 1), Err(Error::FileTooLarge { .. })));
    }

    #[test]
    fn windows_separators_are_rewritten_for_juju() {
        let archive = archive_of(&[("hooks\\install", "x")]).unwrap();
        assert!(ZipArchive::new(archive.blob().reader()).unwrap().by_name("hooks/install").is_ok());
    }

    #[test]
    fn a_truncated_archive_is_an_error() {
        let blob = archive_of(&[("a", "content")]).unwrap().blob();
        assert!(
            (0..blob.size()).all(|end| Archive::open(blob.slice(0, end).unwrap().into()).is_err())
        );
    }
}
