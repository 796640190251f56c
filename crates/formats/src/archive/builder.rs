//! Making a zip.

use std::io::{self, Read};

use zip::ZipWriter;
use zip::read::ZipFile;
use zip::write::SimpleFileOptions;

use super::{Error, normalise};
use crate::blob::{Blob, Spool};

/// Writes a zip whose bytes depend only on its entries, so equal folders give equal artifacts.
pub struct Builder {
    zip: ZipWriter<Spool>,
}

impl Default for Builder {
    fn default() -> Self {
        Self { zip: ZipWriter::new(Spool::default()) }
    }
}

impl Builder {
    pub fn file(&mut self, path: &str, executable: bool, mut data: impl Read) -> Result<(), Error> {
        let mode = if executable { 0o755 } else { 0o644 };
        self.zip.start_file(path, Self::options().unix_permissions(mode))?;
        io::copy(&mut data, &mut self.zip)?;
        Ok(())
    }

    pub fn link(&mut self, path: &str, target: &str) -> Result<(), Error> {
        Ok(self.zip.add_symlink(path, target, Self::options())?)
    }

    pub fn finish(self) -> Result<Blob, Error> {
        Ok(self.zip.finish()?.finish()?)
    }

    pub(super) fn copy(&mut self, path: &str, entry: ZipFile<'_, impl Read>) -> Result<(), Error> {
        Ok(self.zip.raw_copy_file_rename(entry, path)?)
    }

    pub(super) fn add_tar(&mut self, tar: &mut tar::Archive<impl Read>) -> Result<(), Error> {
        for entry in tar.entries()? {
            let entry = entry?;
            let path = normalise(&String::from_utf8_lossy(&entry.path_bytes()))?;
            match entry.header().entry_type() {
                tar::EntryType::Directory | tar::EntryType::XGlobalHeader => {}
                tar::EntryType::Regular => {
                    let executable = entry.header().mode()? & 0o100 != 0;
                    self.file(&path, executable, entry)?;
                }
                tar::EntryType::Symlink => {
                    let target = entry.link_name_bytes().unwrap_or_default();
                    self.link(&path, &String::from_utf8_lossy(&target))?;
                }
                _ => return Err(Error::Unsupported(path)),
            }
        }
        Ok(())
    }

    fn options() -> SimpleFileOptions {
        SimpleFileOptions::default().last_modified_time(zip::DateTime::default())
    }
}
