//! The command line, a file for each command. Client commands reach the server over gRPC, like
//! any other client.

mod adopt;
mod amend_manifest;
mod assess;
mod backup;
mod calls;
mod chart_flags;
mod client;
mod cluster;
mod completions;
mod config;
mod confirm;
mod controller;
mod cp;
mod demo;
mod deploy;
mod exec;
mod feed;
mod flags;
mod history;
mod inspect;
mod install;
mod layers;
mod list;
mod logs;
mod machines;
mod models;
mod operations;
mod output;
mod process;
mod refusal;
mod relate;
mod repository;
mod rollback;
mod run;
mod sandbox;
mod scale;
mod secrets;
mod serve;
mod services;
mod status;
mod store_flags;
mod supervision;
#[cfg(test)]
mod tests;
mod topology;
mod uninstall;
mod upgrade;
mod wait;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use telemetry::{LogFormat, Logs};
use tokio::runtime::Builder;

use self::refusal::Refusal;

/// Deploys and operates workloads through Juju and Kubernetes, and streams true progress while it does.
#[derive(Parser)]
#[command(version, after_help = "New here? Run `charmline demo`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Install an example on a throwaway sandbox, run an action, upgrade, roll back, and clean up
    Demo,
    /// Run the gRPC service
    Serve(Box<serve::Args>),
    /// Run a local stand-in for a Juju controller
    Sandbox(sandbox::Args),
    /// Say whether the Kubernetes objects in a file are ready; needs no server
    Assess(assess::Args),
    /// Copy a server's SQLite store, even while it runs
    Backup(backup::Args),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Args),
    /// Amend a rendered chart, as Helm's post-renderer
    #[command(name = tools::helm::POST_RENDER_COMMAND, hide = true)]
    AmendManifest,
    #[command(flatten)]
    Client(Box<ClientCommand>),
    #[command(skip)]
    Call(&'static calls::Call, ArgMatches),
}

/// Ends the program with a remote command's exit code, and no message of its own.
#[derive(Debug, thiserror::Error)]
#[error("the command exited with code {0}")]
struct Exit(u8);

#[derive(Subcommand)]
enum ClientCommand {
    /// Install a bundle, a charm or a Helm chart, and wait until it is ready
    Install(install::Args),
    /// Bring an instance to another source, or change its settings, as a new revision
    Upgrade(upgrade::Args),
    /// Bring an instance back to an earlier revision
    Rollback(rollback::Args),
    /// List an instance's revisions
    History(history::Args),
    /// Make an instance of a model or a Helm release that exists
    Adopt(adopt::Args),
    /// Show what a source would deploy; one on this machine needs no server
    Inspect(inspect::Args),
    /// List an instance's Kubernetes Services
    Services(services::Args),
    /// Show whether an instance is ready, and how it has drifted
    Status(status::Args),
    /// List instances
    List(list::Args),
    /// Destroy an instance's model or release, and wait until it is gone
    Uninstall(uninstall::Args),
    /// Run a charm's action, and show its log as it goes
    Run(run::Args),
    /// Run a command on units or machines
    Exec(exec::Args),
    /// Copy a file to or from a unit or a machine
    #[command(alias = "scp")]
    Cp(cp::Args),
    /// Deploy one charm into a model, and wait until it is ready
    Deploy(deploy::DeployArgs),
    /// Give an application another charm, and wait until its units run it
    Refresh(deploy::RefreshArgs),
    /// Give an application new files or images, with no change of charm
    AttachResource(deploy::AttachArgs),
    /// Create, show, grant and remove secrets
    #[command(alias = "secret")]
    Secrets(secrets::Args),
    /// Register, bootstrap, list, check and remove Juju controllers
    #[command(alias = "controllers")]
    Controller(controller::Args),
    /// Show an application's config, or change it and wait until the application is ready again
    Config(config::Args),
    /// Bring an application to a number of units, and wait until they are ready
    Scale(scale::Args),
    /// Relate two applications and wait until both are ready, or remove their relation
    Relate(relate::Args),
    /// List, make, read, configure and destroy models
    #[command(alias = "model")]
    Models(models::Args),
    /// List, make, enrol and remove a model's machines
    #[command(alias = "machine")]
    Machines(machines::Args),
    /// Show a model's debug log
    Logs(logs::Args),
    /// Add, list, check and remove Kubernetes clusters
    #[command(alias = "clusters")]
    Cluster(cluster::Args),
    /// Add, list, check and remove the locations that sources may be downloaded from
    #[command(alias = "repositories")]
    Repository(repository::Args),
    /// Translate, deploy, update and undeploy TOSCA applications
    #[command(alias = "topologies")]
    Topology(topology::Args),
    /// Wait for Kubernetes objects or Juju applications to be ready
    Wait(Box<wait::Args>),
    /// List, follow and cancel operations
    #[command(alias = "operation")]
    Operations(operations::Args),
    /// Show each operation's start and end, and each instance's change of readiness
    Feed(feed::Args),
}

impl ClientCommand {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Install(args) => install::run(args).await,
            Self::Upgrade(args) => upgrade::run(args).await,
            Self::Rollback(args) => rollback::run(args).await,
            Self::History(args) => history::run(args).await,
            Self::Adopt(args) => adopt::run(args).await,
            Self::Inspect(args) => inspect::run(args).await,
            Self::Services(args) => services::run(args).await,
            Self::Status(args) => status::run(args).await,
            Self::List(args) => list::run(args).await,
            Self::Uninstall(args) => uninstall::run(args).await,
            Self::Run(args) => run::run(args).await,
            Self::Exec(args) => exec::run(args).await,
            Self::Cp(args) => cp::run(args).await,
            Self::Deploy(args) => deploy::deploy(args).await,
            Self::Refresh(args) => deploy::refresh(args).await,
            Self::AttachResource(args) => deploy::attach(args).await,
            Self::Secrets(args) => secrets::run(args).await,
            Self::Controller(args) => controller::run(args).await,
            Self::Config(args) => config::run(args).await,
            Self::Scale(args) => scale::run(args).await,
            Self::Relate(args) => relate::run(args).await,
            Self::Models(args) => models::run(args).await,
            Self::Machines(args) => machines::run(args).await,
            Self::Logs(args) => logs::run(args).await,
            Self::Cluster(args) => cluster::run(args).await,
            Self::Repository(args) => repository::run(args).await,
            Self::Topology(args) => topology::run(args).await,
            Self::Wait(args) => wait::run(*args).await,
            Self::Operations(args) => operations::run(args).await,
            Self::Feed(args) => feed::run(args).await,
        }
    }
}

pub fn main() -> ExitCode {
    let mut logs = None;
    let Err(mut error) = parse().and_then(|command| execute(command, &mut logs)) else {
        return ExitCode::SUCCESS;
    };
    if let Some(Exit(code)) = error.downcast_ref() {
        return ExitCode::from(*code);
    }
    if let Some(refusal) = error.downcast_mut::<Refusal>() {
        refusal.name_arguments(whole_command(), &Vec::from_iter(env::args_os().skip(1)));
    }
    if logs.as_ref().is_some_and(|logs| logs.format == LogFormat::Json) {
        tracing::error!("{error:#}");
    } else {
        // Flush the log first, so that the error is printed after its last lines.
        drop(logs);
        output::complain(format_args!("error: {error:#}"));
    }
    ExitCode::FAILURE
}

/// Parses the command line. `serve` also takes flags from the environment and a file, which are
/// read first because they configure logging.
fn parse() -> anyhow::Result<Command> {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    if arguments.get(1).is_none_or(|command| command != "serve") {
        return Ok(parse_any(&arguments).unwrap_or_else(|error| error.exit()));
    }
    let typed = arguments.split_off(2);
    let layered = layers::merge(serve::Args::command(), &typed, |name| env::var_os(name))?;
    let mut command = Cli::parse_from([arguments, layered.arguments].concat()).command;
    if let Command::Serve(args) = &mut command {
        args.declared = layered.declared;
    }
    Ok(command)
}

fn whole_command() -> clap::Command {
    calls::add_to(Cli::command())
}

/// Makes the commands of `calls` only if the others do not fit.
fn parse_any(arguments: &[OsString]) -> Result<Command, clap::Error> {
    Cli::try_parse_from(arguments).map(|cli| cli.command).or_else(|_| {
        let matches = whole_command().try_get_matches_from(arguments)?;
        match calls::chosen(&matches) {
            Some((call, matches)) => Ok(Command::Call(call, matches)),
            None => Ok(Cli::from_arg_matches(&matches)?.command),
        }
    })
}

fn start_logs(command: &Command) -> anyhow::Result<Logs> {
    const USUAL: &str = "warn,charmline=info";
    match command {
        // Turning the log down must not turn the audit off.
        Command::Serve(args) => {
            Logs::start(args.supervision.log_format, USUAL, &["charmline::audit=info"])
        }
        Command::Demo => Logs::start(LogFormat::Text, "warn", &[]),
        _ => Logs::start(LogFormat::Text, USUAL, &[]),
    }
}

fn execute(command: Command, logs: &mut Option<Logs>) -> anyhow::Result<()> {
    let serves = matches!(command, Command::Demo | Command::Serve(_) | Command::Sandbox(_));
    let mut runtime =
        if serves { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    if serves {
        *logs = Some(start_logs(&command)?);
    }
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Demo => demo::run().await,
            Command::Serve(args) => serve::run(*args).await,
            Command::Sandbox(args) => sandbox::run(args).await,
            Command::Assess(args) => assess::run(args),
            Command::Backup(args) => backup::run(args).await,
            Command::Completions(args) => completions::run(args, whole_command()),
            Command::AmendManifest => amend_manifest::run(),
            Command::Client(command) => command.run().await,
            Command::Call(call, matches) => call.run(&matches).await,
        }
    });
    // All important work has ended by now, and a hung DNS lookup must not delay the exit.
    runtime.shutdown_background();
    outcome
}
