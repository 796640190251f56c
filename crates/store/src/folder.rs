//! The state folder: private to its owner, and held by one server at a time.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::OpenError;
use super::cipher::Cipher;

pub const DATABASE: &str = "charmline.db";
const KEY: &str = "charmline.key";
const LOCK: &str = "charmline.lock";

pub struct StateFolder {
    path: PathBuf,
    /// The kernel releases this lock however the process ends.
    lock: File,
}

impl StateFolder {
    pub fn claim(path: &Path) -> Result<Self, OpenError> {
        let io = |cause| OpenError::Io { path: path.to_owned(), cause };
        if !make_private(path).map_err(io)? {
            return Err(OpenError::Shared(path.to_owned()));
        }
        let lock = touch(&path.join(LOCK)).map_err(io)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(path.to_owned()),
            TryLockError::Error(cause) => io(cause),
        })?;
        Ok(Self { path: path.to_owned(), lock })
    }

    /// Creates the database file, and returns whether it is empty. SQLite gives the same
    /// permissions to its journal files.
    pub fn prepare_database(&self) -> Result<bool, OpenError> {
        let metadata = touch(&self.database()).and_then(|file| file.metadata());
        Ok(metadata.map_err(|cause| OpenError::Io { path: self.database(), cause })?.len() == 0)
    }

    pub fn database(&self) -> PathBuf {
        self.path.join(DATABASE)
    }

    /// Only a new database gets a new key.
    pub fn own_key_file(&self, is_new: bool) -> Result<PathBuf, OpenError> {
        let path = self.path.join(KEY);
        if is_new && !path.exists() {
            self.create_key(&path).map_err(|cause| OpenError::Io { path: path.clone(), cause })?;
        }
        Ok(path)
    }

    /// Puts the key on disk, whole, before anything is sealed with it.
    fn create_key(&self, path: &Path) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        writeln!(file, "{}", hex::encode(Cipher::generate_key()))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(&self.path)?.sync_all()
    }
}

impl Drop for StateFolder {
    /// Closing the file would not do: a child process shares the lock from its fork to its exec.
    fn drop(&mut self) {
        self.lock.unlock().ok();
    }
}

/// Makes the folder private. Returns false, and changes nothing, if it is open to other users and
/// holds only unrelated files.
fn make_private(path: &Path) -> io::Result<bool> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    if fs::metadata(path)?.permissions().mode() & 0o077 == 0 {
        return Ok(true);
    }
    let ours = path.join(DATABASE).exists()
        || path.join(LOCK).exists()
        || fs::read_dir(path)?.next().is_none();
    if ours {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
    }
    Ok(ours)
}

fn touch(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_free_at_once_though_a_child_process_has_inherited_its_lock() {
        let parent = tempfile::tempdir().unwrap();
        let folder = StateFolder::claim(parent.path()).unwrap();
        let mut child = std::process::Command::new("cat");
        child.stdin(std::process::Stdio::piped()).stdout(folder.lock.try_clone().unwrap());
        let mut child = child.spawn().unwrap();
        drop(folder);
        assert!(StateFolder::claim(parent.path()).is_ok());
        child.wait().unwrap();
    }
}
