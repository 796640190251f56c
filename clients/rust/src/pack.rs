//! Opens a file, or packs a folder.

use std::fs::{self, File, Metadata};
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use bytes::Bytes;
use tempfile::SpooledTempFile;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::error::{Error, Result};
use crate::ignore::Rules;

/// The limit for what is read into memory. A pipe or a device has no size to ask for.
const MAX_READ_BYTES: u64 = 512 << 20;
const IN_MEMORY_BYTES: usize = 8 << 20;

/// What is uploaded. It is read twice: for its digest, and to send it.
pub trait Content: Read + Seek + Send + 'static {}

impl<T: Read + Seek + Send + 'static> Content for T {}

pub fn open_or_pack(path: &Path) -> Result<Box<dyn Content>> {
    if path.is_file() {
        return Ok(Box::new(File::open(path).map_err(unreadable(path))?));
    }
    if !path.is_dir() {
        return Ok(Box::new(Cursor::new(read_file(path)?)));
    }
    let mut packer = Packer { zip: ZipWriter::new(SpooledTempFile::new(IN_MEMORY_BYTES)) };
    packer.add_folder(path, "", &Rules::outside_charms()).map_err(unreadable(path))?;
    Ok(Box::new(packer.zip.finish().map_err(|cause| unreadable(path)(cause.into()))?))
}

pub fn read_file(path: &Path) -> Result<Bytes> {
    let mut content = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_READ_BYTES + 1).read_to_end(&mut content));
    if read.map_err(unreadable(path))? as u64 > MAX_READ_BYTES {
        let problem = format!("it is larger than the limit of {} MiB", MAX_READ_BYTES >> 20);
        return Err(unreadable(path)(io::Error::other(problem)));
    }
    Ok(content.into())
}

/// Gives the same bytes for the same content, so that an unchanged folder is not uploaded again.
struct Packer {
    zip: ZipWriter<SpooledTempFile>,
}

impl Packer {
    fn add_folder(&mut self, folder: &Path, prefix: &str, rules: &Rules) -> io::Result<()> {
        let own = rules.of_charm(folder, prefix)?;
        let rules = own.as_ref().unwrap_or(rules);
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let name = entry.file_name();
            let name = name.to_str().ok_or_else(|| {
                io::Error::other(format!("the name {name:?} is not UTF-8; rename it"))
            })?;
            let (inner, metadata) = (format!("{prefix}{name}"), entry.metadata()?);
            if rules.leave_out(&inner, metadata.is_dir()) {
                continue;
            }
            if metadata.is_dir() {
                self.add_folder(&entry.path(), &format!("{inner}/"), rules)?;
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
        let mode = if is_executable(metadata) { 0o755 } else { 0o644 };
        self.zip.start_file(name, options.unix_permissions(mode))?;
        io::copy(&mut File::open(path)?, &mut self.zip).map(drop)
    }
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
