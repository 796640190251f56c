//! Reads a file, or packs a folder.

use std::fs::{self, File, Metadata};
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use bytes::Bytes;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::error::{Error, Result};

/// The most that a server takes.
const MAX_BYTES: u64 = 512 << 20;
/// Folders that tools keep beside a charm's code.
const LEFT_OUT: &[&str] = &[".git", ".hg", ".svn", ".bzr", ".tox", ".venv", "__pycache__"];

pub fn read_or_pack(path: &Path) -> Result<Bytes> {
    if !path.is_dir() {
        return read_file(path);
    }
    let mut packer = Packer { zip: ZipWriter::new(Cursor::default()), room: MAX_BYTES };
    packer.add_folder(path, "").map_err(unreadable(path))?;
    let archive = packer.zip.finish().map_err(|cause| unreadable(path)(cause.into()))?;
    Ok(archive.into_inner().into())
}

pub fn read_file(path: &Path) -> Result<Bytes> {
    read_at_most(path, MAX_BYTES).map(Bytes::from).map_err(unreadable(path))
}

/// Gives the same bytes for the same content, so that an unchanged folder is not uploaded again.
struct Packer {
    zip: ZipWriter<Cursor<Vec<u8>>>,
    room: u64,
}

impl Packer {
    fn add_folder(&mut self, folder: &Path, prefix: &str) -> io::Result<()> {
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let name = entry.file_name();
            let name = name.to_str().ok_or_else(|| {
                io::Error::other(format!("the name {name:?} is not UTF-8; rename it"))
            })?;
            if LEFT_OUT.contains(&name) {
                continue;
            }
            let (inner, metadata) = (format!("{prefix}{name}"), entry.metadata()?);
            if metadata.is_dir() {
                self.add_folder(&entry.path(), &format!("{inner}/"))?;
            } else {
                self.add_file(&entry.path(), &inner, &metadata)
                    .map_err(|cause| io::Error::other(format!("{inner}: {cause}")))?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, name: &str, metadata: &Metadata) -> io::Result<()> {
        // A compressor's output may change from one release to the next.
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::default());
        if metadata.is_symlink() {
            let target = fs::read_link(path)?;
            return Ok(self.zip.add_symlink(name, target.to_string_lossy(), options)?);
        }
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a file, a folder or a symbolic link"));
        }
        let content = read_at_most(path, self.room)?;
        self.room -= content.len() as u64;
        let mode = if is_executable(metadata) { 0o755 } else { 0o644 };
        self.zip.start_file(name, options.unix_permissions(mode))?;
        self.zip.write_all(&content)
    }
}

/// Stops at the limit, since the path may be a device's.
fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut content)?;
    if content.len() as u64 > limit {
        return Err(io::Error::other(format!("an upload is at most {} MiB", MAX_BYTES >> 20)));
    }
    Ok(content)
}

#[cfg(unix)]
fn is_executable(metadata: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o100 != 0
}

/// There is no such bit to keep, and a hook that lacked it would not run.
#[cfg(not(unix))]
fn is_executable(_: &Metadata) -> bool {
    true
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::invalid(format!("cannot read {}: {cause}", path.display()))
}
