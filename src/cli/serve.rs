//! `charmline serve`

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use sandbox::{Sandbox, Series};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::flags::period;
use super::output::say;
use super::process::stop_requested;
use super::store_flags::StoreFlags;
use super::supervision::{self, Supervision};
use crate::access;
use crate::server::{
    ClusterFiles, DownloadLimits, MAX_SOURCE_BYTES, Server, Settings, Timing, read_access,
};

const MAX_FILE_MIB: u64 = MAX_SOURCE_BYTES >> 20;

const AFTER_HELP: &str = "\
Each flag, such as --state-dir, is also a variable, CHARMLINE_STATE_DIR, and a key of the
configuration file, state_dir. They count in that order.

Examples:
  charmline serve --sandbox
  charmline serve --juju-data ~/.local/share/juju --kubeconfig ~/.kube/config
  charmline serve --config /etc/charmline/charmline.yaml";

#[derive(clap::Parser)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// A YAML file of these settings, and of controllers, clusters, repositories, callers and topology adaptors
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[arg(skip)]
    pub declared: crate::server::Declared,
    #[arg(skip)]
    hangups: Option<Signal>,
    #[command(flatten)]
    access: access::Flags,
    /// The folder for the store and its key [default: $XDG_STATE_HOME/charmline, or ~/.local/state/charmline; with --sandbox, a throwaway one]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// A Juju client store to take controllers from, such as ~/.local/share/juju
    #[arg(long, value_name = "DIR")]
    juju_data: Option<PathBuf>,
    /// Juju's command line, which only bootstrapping and destroying a controller need
    #[arg(long, default_value = "juju", value_name = "PROGRAM")]
    juju_cli: PathBuf,
    /// Helm 4, which only changing a chart's instance needs
    #[arg(long, default_value = "helm", value_name = "PROGRAM")]
    helm: PathBuf,
    /// The most memory that Helm may take for one chart; four may render at once
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u64).range(256..=65536), value_name = "MIB")]
    helm_memory_mib: u64,
    /// The port on which models' machines serve SSH, for copying files
    #[arg(long, default_value_t = 22, value_name = "PORT")]
    ssh_port: u16,
    /// A kubeconfig whose current context is the default cluster
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Let callers add the cluster that this pod runs in, as the account mounted here, usually /var/run/secrets/kubernetes.io/serviceaccount
    #[arg(long, value_name = "DIR")]
    service_account_dir: Option<PathBuf>,
    /// Let callers add this host's MicroK8s, from this file, usually /var/snap/microk8s/current/credentials/client.config
    #[arg(long, value_name = "FILE")]
    microk8s_config: Option<PathBuf>,
    /// Use a throwaway sandbox as the controller. Callers' charms then run on this host
    #[arg(long, conflicts_with = "juju_data")]
    sandbox: bool,
    /// The longest silence on a stream; keep it below your proxies' idle timeouts
    #[arg(long, default_value = "15s", value_parser = period, value_name = "DURATION")]
    heartbeat_interval: Duration,
    /// How often to log in to each controller, to check its health and learn its endpoints
    #[arg(long, default_value = "1m", value_parser = period, value_name = "DURATION")]
    juju_check_interval: Duration,
    /// How often to look at each instance, so that lists and the feed know its readiness
    #[arg(long, default_value = "30s", value_parser = period, value_name = "DURATION")]
    instance_check_interval: Duration,
    /// The longest wait for one reply from a controller
    #[arg(long, default_value = "2m", value_parser = period, value_name = "DURATION")]
    juju_call_timeout: Duration,
    /// How often to ping a controller, and how long a ping may take
    #[arg(long, default_value = "30s", value_parser = period, value_name = "DURATION")]
    juju_ping_interval: Duration,
    /// How long an unused connection to a controller or model stays open
    #[arg(long, default_value = "5m", value_parser = period, value_name = "DURATION")]
    juju_idle_timeout: Duration,
    /// The largest charm, resource or other file to store
    #[arg(long, default_value_t = 2048, value_parser = clap::value_parser!(u64).range(1..=MAX_FILE_MIB), value_name = "MIB")]
    max_artifact_mib: u64,
    /// The largest file to download from a repository or from Charmhub [default: --max-artifact-mib]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=MAX_FILE_MIB), value_name = "MIB")]
    max_download_mib: Option<u64>,
    /// How long one download may take
    #[arg(long, default_value = "15m", value_parser = period, value_name = "DURATION")]
    download_timeout: Duration,
    /// How long a repository may stay silent
    #[arg(long, default_value = "30s", value_parser = period, value_name = "DURATION")]
    download_idle_timeout: Duration,
    /// How long an artifact that nothing needs is kept after its last use
    #[arg(long, default_value = "24h", value_parser = period, value_name = "DURATION")]
    artifact_grace: Duration,
    #[command(flatten)]
    storage: StoreFlags,
    #[command(flatten)]
    pub supervision: supervision::Flags,
}

/// A server, with the sandbox and the temporary folder that `--sandbox` gives it.
pub struct Running {
    pub server: Server,
    sandbox: Option<(Sandbox, tempfile::TempDir)>,
    _scratch: Option<tempfile::TempDir>,
}

pub async fn run(mut args: Args) -> anyhow::Result<()> {
    let stop = stop_requested()?;
    args.hangups = Some(signal(SignalKind::hangup())?);
    let supervision = Supervision::begin(&args.supervision)?;
    if args.sandbox {
        tracing::warn!(
            "with --sandbox, any local process can run its charms' code on this host, as this user"
        );
    }
    let running = Running::start(args).await?;
    running.server.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    for address in running.server.addresses().iter().skip(1) {
        tracing::info!("also listening on {address}");
    }
    let announced = say(format_args!("charmline is listening on {}", running.address()));
    if announced.is_ok() {
        stop.await;
    }
    supervision.end(running.stop()).await?;
    announced
}

impl Running {
    pub async fn start(mut args: Args) -> anyhow::Result<Self> {
        let mut sandbox = None;
        if args.sandbox {
            let folder = tempfile::Builder::new().prefix("charmline-").tempdir()?;
            let juju_data = args.juju_data.insert(folder.path().join("juju")).clone();
            // A sandbox forgets its models when it stops, so state about them should go too.
            args.state_dir.get_or_insert_with(|| folder.path().join("state"));
            let options = sandbox::Options { juju_data, series: Series::default(), record: None };
            let (started, _) = sandbox.insert((Sandbox::start(options).await?, folder));
            args.ssh_port = started.ssh_port();
        }
        let mut scratch = None;
        if args.storage.is_shared() && args.state_dir.is_none() {
            let folder = scratch.insert(tempfile::Builder::new().prefix("charmline-").tempdir()?);
            args.state_dir = Some(folder.path().to_owned());
        }
        match async { Server::start(args.settings()?).await }.await {
            Ok(server) => Ok(Self { server, sandbox, _scratch: scratch }),
            Err(error) => {
                remove(sandbox).await;
                Err(error)
            }
        }
    }

    /// The first listener's address.
    pub fn address(&self) -> String {
        self.server.addresses().first().map(ToString::to_string).unwrap_or_default()
    }

    pub async fn stop(self) {
        self.server.stop().await;
        remove(self.sandbox).await;
    }
}

async fn remove(sandbox: Option<(Sandbox, tempfile::TempDir)>) {
    if let Some((sandbox, _folder)) = sandbox {
        sandbox.shutdown().await;
    }
}

impl Args {
    fn settings(mut self) -> anyhow::Result<Settings> {
        let config = std::mem::take(&mut self.declared.access);
        let state_dir = self.state_dir.or_else(default_state_dir);
        Ok(Settings {
            access: access::Settings {
                flags: self.access,
                config,
                source: self.config.map(|path| access::Source { path, read: read_access }),
                hangups: self.hangups,
            },
            state_dir: state_dir
                .context("there is no home folder to keep state in; give --state-dir")?,
            juju_data: self.juju_data,
            declared: self.declared,
            juju_cli: self.juju_cli,
            helm: self.helm,
            helm_memory_mib: self.helm_memory_mib,
            ssh_port: self.ssh_port,
            cluster_files: ClusterFiles {
                kubeconfig: self.kubeconfig,
                service_account_dir: self.service_account_dir,
                microk8s_config: self.microk8s_config,
            },
            engine: self.storage.engine(self.heartbeat_interval),
            store: self.storage.options()?,
            retention: self.storage.retention,
            controller_check_interval: self.juju_check_interval,
            instance_check_interval: self.instance_check_interval,
            juju: Timing {
                call_timeout: self.juju_call_timeout,
                ping_interval: self.juju_ping_interval,
                idle_timeout: self.juju_idle_timeout,
            },
            downloads: DownloadLimits {
                silence: self.download_idle_timeout,
                whole: self.download_timeout,
                max_bytes: self.max_download_mib.unwrap_or(self.max_artifact_mib) << 20,
            },
            max_artifact_bytes: self.max_artifact_mib << 20,
            artifact_grace: self.artifact_grace,
            probe_listen: self.supervision.probe_listen,
        })
    }
}

pub fn default_state_dir() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("charmline"))
}
