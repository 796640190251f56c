//! The state folder: private to its owner, and held by one server at a time.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::OpenError;
use super::cipher::{Cipher, KeyBytes};

const DATABASE: &str = "charmline.db";
const KEY: &str = "charmline.key";
const LOCK: &str = "charmline.lock";

pub struct StateFolder {
    path: PathBuf,
    /// The kernel releases this however the process ends.
    _lock: File,
}

impl StateFolder {
    pub fn claim(path: &Path) -> Result<(Self, Cipher), OpenError> {
        let io = |cause| OpenError::Io { path: path.to_owned(), cause };
        if !make_private(path).map_err(io)? {
            return Err(OpenError::Shared(path.to_owned()));
        }
        let lock = touch(&path.join(LOCK)).map_err(io)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(path.to_owned()),
            TryLockError::Error(cause) => io(cause),
        })?;
        let folder = Self { path: path.to_owned(), _lock: lock };

        // SQLite gives its other files the mode of this one.
        let database = touch(&folder.database()).and_then(|file| file.metadata()).map_err(io)?;
        let key = match fs::read(folder.key_file()) {
            Ok(text) => parse_key(&text),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(io(error)),
            Err(_) if database.len() == 0 => Some(folder.create_key().map_err(io)?),
            Err(_) => None,
        };
        let key = key.ok_or_else(|| OpenError::WrongKey(folder.key_file()))?;
        Ok((folder, Cipher::new(key)))
    }

    pub fn database(&self) -> PathBuf {
        self.path.join(DATABASE)
    }

    pub fn key_file(&self) -> PathBuf {
        self.path.join(KEY)
    }

    /// Puts the key on disk, whole, before anything is sealed with it.
    fn create_key(&self) -> io::Result<KeyBytes> {
        let key = Cipher::generate_key();
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        writeln!(file, "{}", hex::encode(key))?;
        file.as_file().sync_all()?;
        file.persist(self.key_file())?;
        File::open(&self.path)?.sync_all()?;
        Ok(key)
    }
}

/// Closes the folder to other users, unless that would take away something else of theirs.
fn make_private(path: &Path) -> io::Result<bool> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    if fs::metadata(path)?.permissions().mode() & 0o077 == 0 {
        return Ok(true);
    }
    let ours = path.join(DATABASE).exists() || fs::read_dir(path)?.next().is_none();
    if ours {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
    }
    Ok(ours)
}

fn touch(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

fn parse_key(text: &[u8]) -> Option<KeyBytes> {
    hex::decode(text.trim_ascii()).ok()?.try_into().ok()
}
