//! The `tofu` or `terraform` command: its working folder, its messages and its state.

mod folder;
mod message;
mod state;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Duration;

pub use self::folder::{Folder, Turn};
pub use self::message::{Change, Message};
pub use self::state::{Address, State};
use super::program::{Output, Program, Running};

/// How long an interrupted tool has to finish the calls that it began, and to write its state.
const WIND_DOWN_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Command<'a> {
    Init,
    Apply,
    Destroy,
    /// Adds a resource that exists to the state.
    Import {
        address: &'a str,
        id: &'a str,
    },
    /// Takes a resource out of the state, and leaves it as it is.
    Forget {
        address: &'a str,
    },
}

/// Dropping this interrupts the tool, which keeps the folder's turn until it has ended.
pub struct Process(Option<(Running, Turn)>);

impl Command<'_> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Init => "init",
            Self::Apply => "apply",
            Self::Destroy => "destroy",
            Self::Import { .. } => "import",
            Self::Forget { .. } => "state",
        }
    }

    pub fn start(
        self,
        executable: &Path,
        environment: &[(&str, OsString)],
        folder: &Folder,
        turn: &Turn,
    ) -> io::Result<Process> {
        let (name, [input, colour, lock]) =
            (self.name(), ["-input=false", "-no-color", "-lock-timeout=5s"]);
        let arguments = match self {
            Self::Init => vec![name, input, colour],
            Self::Apply | Self::Destroy => {
                vec![name, input, colour, "-json", "-auto-approve", lock]
            }
            Self::Import { address, id } => vec![name, input, colour, lock, address, id],
            Self::Forget { address } => vec![name, "rm", colour, lock, address],
        };
        let program =
            Program { executable, arguments: &arguments, environment, folder: folder.path() };
        Ok(Process(Some((program.start()?, turn.clone()))))
    }
}

impl Process {
    pub async fn next(&mut self) -> io::Result<Output> {
        let (running, _) = self.0.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let output = running.next().await?;
        if matches!(output, Output::Ended(_)) {
            self.0 = None;
        }
        Ok(output)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let Some((mut running, turn)) = self.0.take() else { return };
        running.interrupt();
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        runtime.spawn(async move {
            let end = async { while let Ok(Output::Lines(_)) = running.next().await {} };
            if tokio::time::timeout(WIND_DOWN_LIMIT, end).await.is_err() {
                tracing::warn!(
                    "killing Terraform, which did not stop; its state may lack machines"
                );
            }
            drop((running, turn));
        });
    }
}
