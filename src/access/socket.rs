//! A Unix socket, and the file that stands for it.

use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tokio::fs;
use tokio::net::{UnixListener, UnixStream};

/// The group has access, as the containers of a pod often share a group but not a user.
const MODE: u32 = 0o660;

pub struct Socket {
    pub listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    pub async fn bind(path: &Path) -> io::Result<Self> {
        let listener = match UnixListener::bind(path) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                remove_stale(path).await?;
                UnixListener::bind(path)?
            }
            bound => bound?,
        };
        let socket = Self { listener, path: path.to_owned() };
        fs::set_permissions(path, Permissions::from_mode(MODE)).await?;
        Ok(socket)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

/// Removes the socket file that a killed server left, but only if nothing is listening on it.
async fn remove_stale(path: &Path) -> io::Result<()> {
    if !fs::symlink_metadata(path).await?.file_type().is_socket() {
        return Err(io::Error::other("a file that is not a socket is there"));
    }
    match UnixStream::connect(path).await {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path).await,
        Err(error) => Err(error),
        Ok(_) => Err(io::Error::other("another process is listening there")),
    }
}
