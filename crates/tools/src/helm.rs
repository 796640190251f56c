//! Runs Helm 4, in a folder of its own and within a limit on its memory.
//!
//! It gets no credential, no repository, no plugin of the host's, and no variable of the server's.
//! It runs no hook and waits for nothing: its caller does both.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use formats::blob::Blob;
use formats::chart::manifest::Amendments;
use formats::chart::values::Values;
use formats::yaml;
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::program::{Exit, Output, Program, Running};

/// The hidden command of this program that Helm runs as its post-renderer, and the file it reads.
pub const POST_RENDER_COMMAND: &str = "amend-manifest";
pub const AMENDMENTS_FILE: &str = "amendments.json";

/// A shell script that limits the data of the program that it becomes, in KiB.
const WITHIN_MEMORY: &str = r#"ulimit -d "$0" && exec "$@""#;
const CHART_FILE: &str = "chart.tgz";
const RENDERINGS_AT_ONCE: usize = 4;
const LINES_KEPT: usize = 20;
const VERSION_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Helm {
    /// A path, or a name to look for on `PATH`.
    executable: PathBuf,
    folder: PathBuf,
    pub memory_mib: u64,
    is_checked: OnceCell<()>,
    turns: Semaphore,
}

pub struct Command<'a> {
    pub release: &'a str,
    pub namespace: &'a str,
    /// The URL of the API server.
    pub server: &'a str,
    pub verb: Verb,
}

pub enum Verb {
    /// It also replaces a release that has failed or was uninstalled.
    Install(Rendering),
    Upgrade {
        rendering: Rendering,
        on_server: bool,
    },
    Rollback {
        revision: u32,
        on_server: bool,
    },
    /// The records stay.
    Uninstall,
}

pub struct Rendering {
    pub chart: Blob,
    pub values: Values,
    pub amendments: Amendments,
    pub skip_schema_validation: bool,
    pub take_ownership: bool,
}

/// Dropping this kills Helm, and removes its folder.
pub struct Run {
    running: Running,
    last_lines: VecDeque<String>,
    is_out_of_memory: bool,
    _folder: Scratch,
}

pub enum Ending {
    Succeeded,
    Killed(Exit),
    OutOfMemory,
    /// What Helm said, which may quote values.
    Failed(String),
}

/// A folder that is removed off the async threads.
struct Scratch(Option<TempDir>);

impl Helm {
    /// Empties `folder` of what a crash left there. This blocks.
    pub fn new(executable: PathBuf, folder: &Path, memory_mib: u64) -> io::Result<Self> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        let is_path = executable.components().count() > 1;
        let executable = if is_path { std::path::absolute(executable)? } else { executable };
        let folder = std::path::absolute(folder)?;
        Ok(Self {
            executable,
            folder,
            memory_mib,
            is_checked: OnceCell::new(),
            turns: Semaphore::new(RENDERINGS_AT_ONCE),
        })
    }

    /// Says what is wrong with the program, unless it is Helm 4.
    pub async fn check(&self) -> Result<(), String> {
        let ask = async {
            let arguments = &["version", "--template", "{{.Version}}"];
            let environment = &[("PATH", env::var_os("PATH").unwrap_or_default())];
            let (executable, folder) = (&self.executable, Path::new("/"));
            let mut running = Program { executable, arguments, environment, folder }.start()?;
            let mut last = None;
            while let Output::Lines(mut lines) = running.next().await? {
                last = lines.pop();
            }
            io::Result::Ok(last.unwrap_or_default())
        };
        let name = self.executable.display();
        let check = async || match timeout(VERSION_TIMEOUT, ask).await {
            Ok(Ok(version)) if version.starts_with("v4.") => Ok(()),
            Ok(Ok(version)) => Err(format!("{name} gives its version as {version:.100}")),
            Ok(Err(error)) => Err(format!("cannot run {name} ({error})")),
            Err(_) => Err(format!("{name} gave no version in {VERSION_TIMEOUT:?}")),
        };
        self.is_checked.get_or_try_init(check).await.copied()
    }

    /// Waits for a turn to render a chart, which is when Helm may take all the memory that it is
    /// allowed.
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.acquire().await.ok()
    }

    pub async fn start(&self, command: Command<'_>) -> io::Result<Run> {
        let limit = (self.memory_mib << 10).to_string();
        let helm = self.executable.to_string_lossy();
        let own = command.arguments();
        let arguments = ["-c", WITHIN_MEMORY, &limit, &helm].into_iter();
        let arguments = Vec::from_iter(arguments.chain(own.iter().map(String::as_str)));

        let (parent, kubeconfig) = (self.folder.clone(), kubeconfig(command.server));
        let prepare = move || prepare(&parent, &kubeconfig, &command.verb);
        let (folder, values) = spawn_blocking(prepare).await??;
        let home = folder.path().to_owned();
        let environment: &[(&str, OsString)] = &[
            ("PATH", env::var_os("PATH").unwrap_or_default()),
            ("HOME", home.clone().into()),
            ("TMPDIR", home.clone().into()),
            ("KUBECONFIG", "kubeconfig".into()),
            ("HELM_PLUGINS", home.join("plugins").into()),
            // The gate has no need of the client's own throttle.
            ("HELM_QPS", "1000".into()),
            ("GOMEMLIMIT", format!("{}MiB", self.memory_mib / 2).into()),
            // Each thread's stack counts towards the limit.
            ("GOMAXPROCS", "2".into()),
        ];
        let _folder = Scratch(Some(folder));
        let executable = Path::new("/bin/sh");
        let program = Program { executable, arguments: &arguments, environment, folder: &home };
        let running = program.start_with_input(values)?;
        Ok(Run { running, last_lines: VecDeque::new(), is_out_of_memory: false, _folder })
    }
}

impl Command<'_> {
    fn arguments(&self) -> Vec<String> {
        let on_server = |is_on: bool| match is_on {
            true => "--server-side=true --force-conflicts --history-max=0",
            false => "--server-side=false --history-max=0",
        };
        let (flags, operand) = match &self.verb {
            Verb::Install(rendering) => (
                format!("install --replace --force-conflicts {}", rendering.flags()),
                format!("./{CHART_FILE}"),
            ),
            Verb::Upgrade { rendering, on_server: is_on } => (
                format!("upgrade --reset-values {} {}", on_server(*is_on), rendering.flags()),
                format!("./{CHART_FILE}"),
            ),
            Verb::Rollback { revision, on_server: is_on } => {
                (format!("rollback {}", on_server(*is_on)), revision.to_string())
            }
            Verb::Uninstall => ("uninstall --keep-history".to_owned(), String::new()),
        };
        let rest = ["--no-hooks", "--namespace", self.namespace, "--", self.release, &operand];
        flags.split(' ').chain(rest).filter(|it| !it.is_empty()).map(str::to_owned).collect()
    }
}

impl Rendering {
    fn flags(&self) -> String {
        let optional = [
            (self.skip_schema_validation, " --skip-schema-validation"),
            (self.take_ownership, " --take-ownership"),
            (!self.amendments.is_empty(), " --post-renderer=amend"),
        ];
        let chosen = optional.into_iter().filter_map(|(is_on, flag)| is_on.then_some(flag));
        format!("--values=- --hide-notes{}", String::from_iter(chosen))
    }
}

impl Run {
    /// Waits for Helm to end, with no timeout. It may be dropped, and called again.
    pub async fn end(&mut self) -> io::Result<Ending> {
        let exit = loop {
            match self.running.next().await? {
                Output::Ended(exit) => break exit,
                Output::Lines(lines) => lines.into_iter().for_each(|line| self.note(line)),
            }
        };
        Ok(match exit {
            _ if exit.is_success() => Ending::Succeeded,
            _ if self.is_out_of_memory => Ending::OutOfMemory,
            _ if exit.was_killed() => Ending::Killed(exit),
            _ if self.last_lines.is_empty() => Ending::Failed(format!("it {exit}")),
            _ => Ending::Failed(self.last_lines.make_contiguous().join("\n")),
        })
    }

    fn note(&mut self, line: String) {
        let is_runtimes =
            ["fatal error:", "runtime", "memory allocation"].map(|it| line.starts_with(it));
        let is_shortage = ["memory", "pthread_create"].map(|it| line.contains(it));
        self.is_out_of_memory |= is_runtimes.contains(&true) && is_shortage.contains(&true);
        if let Some(error) = line.strip_prefix("Error: ") {
            self.last_lines = [error.to_owned()].into();
        } else if self.last_lines.len() < LINES_KEPT && !line.starts_with("Use --debug") {
            self.last_lines.push_back(line);
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let folder = self.0.take();
        spawn_blocking(|| drop(folder));
    }
}

fn kubeconfig(server: &str) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "gate",
        "clusters": [{"name": "gate", "cluster": {"server": server}}],
        "contexts": [{"name": "gate", "context": {"cluster": "gate"}}],
    });
    config.to_string()
}

/// Makes Helm's folder, and its standard input.
fn prepare(parent: &Path, kubeconfig: &str, verb: &Verb) -> io::Result<(TempDir, Vec<u8>)> {
    fs::create_dir_all(parent)?;
    let folder =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
    let within = |name| folder.path().join(name);
    fs::write(within("kubeconfig"), kubeconfig)?;
    let (Verb::Install(rendering) | Verb::Upgrade { rendering, .. }) = verb else {
        return Ok((folder, Vec::new()));
    };
    io::copy(&mut rendering.chart.reader(), &mut fs::File::create(within(CHART_FILE))?)?;
    if !rendering.amendments.is_empty() {
        let plugin = json!({
            "apiVersion": "v1", "type": "postrenderer/v1", "name": "amend", "version": "1.0.0",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [{"command": "./charmline", "args": [POST_RENDER_COMMAND]}]},
        });
        fs::create_dir_all(within("plugins/amend"))?;
        fs::write(within("plugins/amend/plugin.yaml"), plugin.to_string())?;
        fs::write(within(AMENDMENTS_FILE), serde_json::to_vec(&rendering.amendments)?)?;
        std::os::unix::fs::symlink(env::current_exe()?, within("charmline"))?;
    }
    let values = yaml::write(&rendering.values).map_err(io::Error::other)?;
    Ok((folder, values.into_bytes()))
}
