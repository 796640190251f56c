//! What the sandbox holds on this machine: a private folder, and its tasks.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::{env, io};

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use super::context::Context;
use super::tools::TOOLS;

/// The folder holds Unix sockets, whose paths may be about 100 bytes long.
const MAX_PARENT_BYTES: usize = 60;
/// A machine's user may do anything on it. Here that must not mean more than our own user may.
const SUDO: &str = "#!/bin/sh\nwhile [ \"${1#-}\" != \"$1\" ]; do shift; done\nexec \"$@\"\n";
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub struct Host {
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
    /// The hook tools, then the sandbox's own `PATH`.
    pub(super) search_path: OsString,
    /// The hooks and actions that are running, by the id that their tools present.
    pub(super) contexts: Mutex<HashMap<String, Weak<Context>>>,
    /// Makes the names in the public folder unguessable.
    pub(super) salt: Uuid,
    /// What the machines' SSH key is made from.
    pub secret: Uuid,
    folder: TempDir,
    public_folder: TempDir,
}

impl Host {
    /// Blocks while it creates the folders.
    pub fn prepare() -> io::Result<Self> {
        let parent = std::path::absolute(env::temp_dir())?;
        let fits = parent.as_os_str().len() <= MAX_PARENT_BYTES;
        let create = || {
            tempfile::Builder::new()
                .prefix("charmline-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(if fits { &parent } else { Path::new("/tmp") })
        };
        let (folder, public_folder) = (create()?, create()?);
        fs::set_permissions(&public_folder, Permissions::from_mode(0o711))?;

        let tools = folder.path().join("tools");
        fs::create_dir(&tools)?;
        let binary = env::current_exe()?;
        for (name, _) in TOOLS {
            symlink(&binary, tools.join(name))?;
        }
        let sudo = folder.path().join("bin/sudo");
        fs::create_dir(sudo.with_file_name(""))?;
        fs::write(&sudo, SUDO)?;
        fs::set_permissions(sudo, Permissions::from_mode(0o700))?;
        let mut search_path = tools.into_os_string();
        search_path.push(":");
        search_path.push(env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into()));

        let (tasks, stopping, contexts) = Default::default();
        Ok(Self {
            tasks,
            stopping,
            search_path,
            contexts,
            salt: Uuid::new_v4(),
            secret: Uuid::new_v4(),
            folder,
            public_folder,
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Other users cannot list this folder, but can reach a file in it whose name they know.
    pub(super) fn public_folder(&self) -> &Path {
        self.public_folder.path()
    }

    /// A shell script as a machine's user would run it, with no hook tools.
    pub fn machine_command(&self, script: &str) -> Command {
        let mut search_path = self.folder().join("bin").into_os_string();
        search_path.push(":");
        search_path.push(env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into()));
        let mut command = Command::new("bash");
        command
            .args(["-c", script])
            .current_dir(self.folder())
            .env_clear()
            .env("PATH", search_path);
        command
    }

    /// Starts a task that is simply dropped when the sandbox stops.
    pub fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// Blocks while it removes the folders.
    pub fn clean_up(&self) -> io::Result<()> {
        remove_folder(self.public_folder()).and(remove_folder(self.folder()))
    }

    pub(super) fn tool_socket(&self) -> PathBuf {
        self.folder().join("agent.sock")
    }
}

/// Removes a folder even if a charm left read-only ones in it.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(|_| {
        let mut unvisited = vec![folder.to_owned()];
        while let Some(folder) = unvisited.pop() {
            fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
            let entries = fs::read_dir(folder)?.flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            unvisited.extend(folders.map(|entry| entry.path()));
        }
        fs::remove_dir_all(folder)
    })
}
