//! Flags that several commands share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use kubernetes::local;
use serde_json::{Map, Value};

use super::client::ConnectionFlags;
use super::output::Format;
use crate::proto::{
    self, ApplicationParameters, NewModel, OperationOptions, WaitOptions, Word, WorkloadState,
};

#[derive(clap::Args)]
pub struct ClientFlags {
    #[command(flatten)]
    pub connection: ConnectionFlags,
    /// How long the operation or query may take, as in 30s or 1h30m [default: 1h for an operation, 1m for a query]
    #[arg(long, global = true, value_parser = duration, value_name = "DURATION", help_heading = "Common options")]
    pub timeout: Option<Duration>,
    /// How to print: json is protobuf JSON, with one event on each line for a stream; id is only an operation's id, for scripts
    #[arg(
        short,
        long,
        global = true,
        value_enum,
        default_value_t,
        value_name = "FORMAT",
        help_heading = "Common options"
    )]
    pub output: Format,
}

#[derive(clap::Args)]
pub struct ControllerFlag {
    /// The controller to use [default: the server's default]
    #[arg(
        long,
        global = true,
        default_value = "",
        hide_default_value = true,
        value_name = "NAME",
        help_heading = "Common options"
    )]
    pub controller: String,
}

#[derive(clap::Args, Default)]
pub struct OperationFlags {
    /// Make the command safe to repeat: the same id follows the same operation [default: a random one]
    #[arg(long, value_name = "ID", help_heading = "Operation")]
    request_id: Option<String>,
    /// Fail if nothing changes for this long [default: no limit]
    #[arg(long, value_parser = duration, value_name = "DURATION", help_heading = "Operation")]
    progress_timeout: Option<Duration>,
    /// Print the operation's id and return, leaving it to run
    #[arg(long, help_heading = "Operation")]
    detach: bool,
}

impl OperationFlags {
    /// A request with a given id must be the same each time that the command is run.
    pub fn has_request_id(&self) -> bool {
        self.request_id.is_some()
    }

    pub fn options(self, timeout: Option<Duration>) -> OperationOptions {
        OperationOptions {
            request_id: self
                .request_id
                .filter(|id| !id.is_empty())
                .unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
            timeout: wire(timeout),
            progress_timeout: wire(self.progress_timeout),
            detach: self.detach,
        }
    }
}

#[derive(clap::Args, Default)]
pub struct WaitFlags {
    /// Return once Juju has accepted the change
    #[arg(long, help_heading = "Waiting")]
    pub no_wait: bool,
    /// A workload state that counts as ready; repeat it for several [default: active]
    #[arg(long, value_parser = workload_state, value_delimiter = ',', value_name = "STATE", help_heading = "Waiting")]
    pub accept: Vec<WorkloadState>,
    /// How long readiness must hold [default: 5s]
    #[arg(long, value_parser = duration, value_name = "DURATION", help_heading = "Waiting")]
    pub settle: Option<Duration>,
    /// A workload state that ends the wait, such as blocked; repeat it for several
    #[arg(long, value_parser = workload_state, value_delimiter = ',', value_name = "STATE", help_heading = "Waiting")]
    pub fail_on: Vec<WorkloadState>,
    /// How long a unit may stay in error, or in a state of --fail-on, before the wait fails [default: 2m]
    #[arg(long, value_parser = duration, value_name = "DURATION", help_heading = "Waiting")]
    pub error_grace: Option<Duration>,
}

impl WaitFlags {
    pub fn options(self) -> WaitOptions {
        WaitOptions {
            skip: self.no_wait,
            accept: self.accept.into_iter().map(Into::into).collect(),
            fail_on: self.fail_on.into_iter().map(Into::into).collect(),
            settle: wire(self.settle),
            error_grace: wire(self.error_grace),
        }
    }
}

#[derive(clap::Args)]
pub struct ParameterFlags {
    /// Set an option over the source and its overlays, or a chart's value as PATH=VALUE; repeat it for several
    #[arg(long = "set", value_name = "APP.KEY=VALUE")]
    options: Vec<String>,
    /// Set a number of units; repeat it for several applications
    #[arg(long, value_name = "APP=COUNT")]
    scale: Vec<String>,
}

impl ParameterFlags {
    /// Takes the arguments of `--set`, which for a chart are its values.
    pub fn take_values(&mut self, is_chart: bool) -> Vec<String> {
        if is_chart { std::mem::take(&mut self.options) } else { Vec::new() }
    }

    pub fn has_set(&self) -> bool {
        !self.options.is_empty()
    }

    pub fn parameters(&self) -> anyhow::Result<BTreeMap<String, ApplicationParameters>> {
        let mut all: BTreeMap<String, ApplicationParameters> = BTreeMap::new();
        for (name, value) in pairs("--set", &self.options)? {
            let (application, key) =
                name.split_once('.').with_context(|| format!("write --set APP.{name}=VALUE"))?;
            let config =
                all.entry(application.to_owned()).or_default().config.get_or_insert_default();
            config.fields.insert(key.to_owned(), proto::to_value(value));
        }
        for (application, count) in pairs("--scale", &self.scale)? {
            let count = count.as_str().and_then(|count| count.parse().ok());
            let count =
                count.with_context(|| format!("--scale {application} needs a whole number"))?;
            all.entry(application).or_default().scale = Some(count);
        }
        Ok(all)
    }
}

#[derive(clap::Args)]
pub struct DryRunFlags {
    /// Show the changes, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run, show the options' old and new values, which may be secret
    #[arg(long, requires = "dry_run")]
    pub show_values: bool,
}

#[derive(clap::Args, Default, PartialEq)]
pub struct ReleaseFlags {
    /// The release's namespace [default: that of the cluster's credentials]
    #[arg(short, long, default_value = "", hide_default_value = true, help_heading = "Chart")]
    pub namespace: String,
    /// The release's name [default: the instance's]
    #[arg(
        long,
        default_value = "",
        hide_default_value = true,
        value_name = "NAME",
        help_heading = "Chart"
    )]
    pub release: String,
}

#[derive(clap::Args)]
pub struct NewModelFlags {
    /// The model to make, as NAME or OWNER/NAME [default: the instance's name]
    #[arg(long, help_heading = "New model")]
    model: Option<String>,
    /// The cloud for the model [default: the controller's own, or its Kubernetes cloud if the source needs one]
    #[arg(long, help_heading = "New model")]
    cloud: Option<String>,
    /// A cluster from `charmline cluster add` to put the model or the release on
    #[arg(long, conflicts_with = "cloud", help_heading = "New model")]
    cluster: Option<String>,
    /// A region of that cloud [default: the controller's choice]
    #[arg(long, help_heading = "New model")]
    region: Option<String>,
    /// One of the owner's credentials for that cloud [default: their only one]
    #[arg(long, value_name = "NAME", help_heading = "New model")]
    credential: Option<String>,
    /// A setting of the model; repeat it for several
    #[arg(long, value_name = "KEY=VALUE", help_heading = "New model")]
    model_config: Vec<String>,
}

impl NewModelFlags {
    pub fn model(
        self,
        ReleaseFlags { namespace, release }: ReleaseFlags,
    ) -> anyhow::Result<NewModel> {
        let config = pairs("--model-config", &self.model_config)?;
        Ok(NewModel {
            model: self.model.unwrap_or_default(),
            cloud: self.cloud.unwrap_or_default(),
            cluster: self.cluster.unwrap_or_default(),
            region: self.region.unwrap_or_default(),
            credential: self.credential.unwrap_or_default(),
            model_config: (!config.is_empty()).then(|| proto::to_struct(config)),
            namespace,
            release,
        })
    }
}

/// Wait options for a change that has no units to wait for.
pub fn no_wait(skip: bool) -> Option<WaitOptions> {
    Some(WaitOptions { skip, ..WaitOptions::default() })
}

#[derive(clap::Args)]
pub struct RemovalFlags {
    /// Remove it despite errors, and end any operation that holds it
    #[arg(long)]
    pub force: bool,
    /// Delete its persistent storage
    #[arg(long)]
    destroy_storage: bool,
    /// Leave its persistent storage in the cloud
    #[arg(long, conflicts_with = "destroy_storage")]
    release_storage: bool,
}

impl RemovalFlags {
    pub fn destroy_storage(&self) -> Option<bool> {
        (self.destroy_storage || self.release_storage).then_some(self.destroy_storage)
    }
}

/// Reads `KEY=VALUE` arguments. Values stay text, since only a charm knows whether `007` is a number.
pub fn pairs(noun: &str, arguments: &[String]) -> anyhow::Result<Map<String, Value>> {
    let mut pairs = Map::new();
    for (position, argument) in (1..).zip(arguments) {
        // The error gives the argument's position, not its text, which may be a secret.
        let (key, value) = argument
            .split_once('=')
            .with_context(|| format!("{noun} {position} must be written KEY=VALUE"))?;
        if pairs.insert(key.to_owned(), value.into()).is_some() {
            bail!("{noun} {key} is given twice");
        }
    }
    Ok(pairs)
}

/// The text of the file that a flag names. It is empty if the flag was not given.
pub async fn file_text(path: Option<PathBuf>) -> anyhow::Result<String> {
    let Some(path) = path else { return Ok(String::new()) };
    tokio::task::spawn_blocking(move || local::text(&path)).await?.map_err(|why| anyhow!(why))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 60 * 60);
    let parsed = if text == "0" { Some(jiff::SignedDuration::ZERO) } else { text.parse().ok() };
    let parsed =
        parsed.and_then(|parsed| Duration::try_from(parsed).ok()).filter(|parsed| *parsed <= YEAR);
    parsed.ok_or_else(|| {
        "write up to a year with units of ms, s, m or h, as in 30s or 1h30m".to_owned()
    })
}

pub fn period(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|period| !period.is_zero())
        .ok_or_else(|| "it must be more than zero".to_owned())
}

pub fn workload_state(word: &str) -> Result<WorkloadState, &'static str> {
    WorkloadState::from_word(word).ok_or(
        "the states are active, waiting, maintenance, blocked, error, terminated and unknown",
    )
}

fn wire(duration: Option<Duration>) -> Option<prost_types::Duration> {
    duration.and_then(|duration| duration.try_into().ok())
}

pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(duration(text).ok()?).ok();
    text.parse()
        .ok()
        .or_else(ago)
        .ok_or("write how long ago, as in 10m, or a time with its zone, as in 2026-01-31T12:00:00Z")
}

pub fn labels(arguments: &[String]) -> anyhow::Result<BTreeMap<String, String>> {
    let text = |value: Value| value.as_str().unwrap_or_default().to_owned();
    Ok(pairs("label", arguments)?.into_iter().map(|(key, value)| (key, text(value))).collect())
}
