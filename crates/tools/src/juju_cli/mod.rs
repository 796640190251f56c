//! The `juju` command, for the two jobs that Juju has no API for.
//!
//! Only names and versions that were checked become arguments. All else goes in private files.

mod config;
mod workspace;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub use self::config::Config;
pub use self::workspace::{Cloud, Destruction, StoreFiles, Workspace};
use super::program::Output;

const VERSION_LIMIT: Duration = Duration::from_secs(30);

pub struct JujuCli {
    /// An absolute path, or a bare name to look for on `PATH`.
    executable: PathBuf,
    /// Where the workspaces are.
    folder: PathBuf,
}

/// A Juju version, such as `3.6.14` or `4.0-beta7`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    major: u32,
    minor: u32,
    text: String,
}

impl JujuCli {
    /// Empties `folder`, where a server that was killed may have left credentials. This blocks.
    pub fn new(executable: PathBuf, folder: &Path) -> io::Result<Self> {
        match fs::remove_dir_all(folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        // The program runs in another folder.
        let is_path = executable.components().count() > 1;
        let executable = if is_path { path::absolute(executable)? } else { executable };
        Ok(Self { executable, folder: path::absolute(folder)? })
    }

    pub fn executable(&self) -> &Path {
        &self.executable
    }

    /// Whether the command is a snap's, which is a link to the `snap` launcher.
    pub async fn is_confined(&self) -> bool {
        let path = std::env::var_os("PATH").unwrap_or_default();
        // Joining an absolute path gives that path.
        for candidate in std::env::split_paths(&path).map(|folder| folder.join(&self.executable)) {
            if let Ok(program) = tokio::fs::canonicalize(candidate).await {
                return program.ends_with("snap");
            }
        }
        false
    }

    pub async fn workspace(&self) -> io::Result<Workspace> {
        let (executable, parent) = (self.executable.clone(), self.folder.clone());
        let make = move || {
            DirBuilder::new().recursive(true).mode(0o700).create(&parent)?;
            Workspace::within(&parent, executable)
        };
        tokio::task::spawn_blocking(make).await?
    }

    /// Runs `juju version`, which also proves that the program works.
    pub async fn version(&self) -> io::Result<Version> {
        let workspace = self.workspace().await?;
        let ask = async {
            let (mut running, mut version) = (workspace.start(&["version"])?, None);
            loop {
                match running.next().await? {
                    Output::Lines(lines) => {
                        version = version.or_else(|| lines.iter().find_map(|line| of_binary(line)));
                    }
                    Output::Ended(exit) if exit.is_success() => {
                        return version.ok_or(io::Error::other("`version` printed no version"));
                    }
                    Output::Ended(exit) => {
                        return Err(io::Error::other(format!("`version` {exit}")));
                    }
                }
            }
        };
        let silent = |_| io::Error::other(format!("`version` did not end in {VERSION_LIMIT:?}"));
        tokio::time::timeout(VERSION_LIMIT, ask).await.map_err(silent)?
    }
}

/// Reads a line such as `3.6.14-genericlinux-amd64`.
fn of_binary(line: &str) -> Option<Version> {
    line.trim().rsplitn(3, '-').nth(2)?.parse().ok()
}

impl Version {
    /// A client bootstraps only agents of its own major and minor version.
    pub fn can_bootstrap(&self, agent: &Self) -> bool {
        (self.major, self.minor) == (agent.major, agent.minor)
    }
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (major, rest) = text.split_once('.')?;
            let (minor, patch) = rest.split_once(['.', '-'])?;
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-".contains(&byte);
            (!patch.is_empty() && text.len() <= 32 && text.bytes().all(is_plain)).then_some(())?;
            Some(Self { major: major.parse().ok()?, minor: minor.parse().ok()?, text: text.into() })
        };
        parse().ok_or("write a full version of Juju, as in 3.6.14")
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_the_programs_line_and_is_never_a_flag() {
        assert_eq!(of_binary("2.9.52-ubuntu-amd64").unwrap().to_string(), "2.9.52");
        assert_eq!(of_binary("4.0-beta7-genericlinux-arm64").unwrap().to_string(), "4.0-beta7");
        assert_eq!(of_binary("Since Juju 3 is being run for the first time"), None);
        for bad in ["3.6", "3.6.", "-3.6.1", "+3.6.1", "3.6.1 --debug", "--help"] {
            assert!(bad.parse::<Version>().is_err(), "{bad}");
        }
    }
}
