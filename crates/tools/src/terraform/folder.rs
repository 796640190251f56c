//! One application's working folder. Its files are private: a state holds cloud-init in clear.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::fs;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const TURN_FILE: &str = ".turn";
const TURN_POLL: Duration = Duration::from_millis(50);
const MAX_FILE_BYTES: u64 = 64 << 20;

pub struct Folder(PathBuf);

/// While a copy of this lives, no other operation works in the folder.
#[derive(Clone)]
pub struct Turn {
    _lock: Arc<File>,
}

impl Folder {
    pub fn at(path: &Path) -> io::Result<Self> {
        std::path::absolute(path).map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes the folder, and waits for any interrupted run that is still writing its state there.
    pub async fn take_turn(&self) -> io::Result<Turn> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0).await?;
        let file = create(&self.0.join(TURN_FILE)).await?.into_std().await;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Turn { _lock: Arc::new(file) }),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(TURN_POLL).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    pub async fn read(&self, name: &str) -> io::Result<Option<String>> {
        let file = match fs::File::open(self.0.join(name)).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut text = String::new();
        if file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text).await? as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("{name} is over {} MiB", MAX_FILE_BYTES >> 20)));
        }
        Ok(Some(text))
    }

    /// Replaces the file atomically, so a reader sees the old text or the new, and never a part.
    pub async fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let draft = self.0.join(".draft");
        let mut file = create(&draft).await?;
        file.write_all(text.as_bytes()).await?;
        file.flush().await?;
        fs::rename(draft, self.0.join(name)).await
    }

    pub async fn remove_files(&self, is_stale: impl Fn(&str) -> bool) -> io::Result<()> {
        let mut entries = fs::read_dir(&self.0).await?;
        while let Some(entry) = entries.next_entry().await? {
            if entry.file_name().to_str().is_some_and(&is_stale) {
                fs::remove_file(entry.path()).await?;
            }
        }
        Ok(())
    }

    pub async fn remove(&self) -> io::Result<()> {
        fs::remove_dir_all(&self.0).await
    }
}

async fn create(path: &Path) -> io::Result<fs::File> {
    fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path).await
}
