//! `charmline demo`: the real commands, against a server and a sandbox that it starts itself.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{anyhow, bail};
use clap::Parser;

use super::output::say;
use super::process::stop_requested;
use super::serve::{self, Running};
use super::{Cli, Command};

macro_rules! example {
    ($($path:literal),+ $(,)?) => { &[$(($path, include_str!(concat!("../../examples/shop/", $path)))),+] };
}

const EXAMPLE: &[(&str, &str)] = example![
    "bundle.yaml",
    "busy.yaml",
    "ledger/actions.yaml",
    "ledger/config.yaml",
    "ledger/dispatch",
    "ledger/manifest.yaml",
    "ledger/metadata.yaml",
    "storefront/dispatch",
    "storefront/manifest.yaml",
    "storefront/metadata.yaml",
];

const EXAMPLE_PATH: &str = "examples/shop";
const OVERLAY_PATH: &str = "examples/shop/busy.yaml";

const STEPS: &[&[&str]] = &[
    &["install", "shop", EXAMPLE_PATH, "--settle", "1s"],
    &["status", "shop"],
    &["run", "shop", "ledger", "backup", "parts=3"],
    &["upgrade", "shop", EXAMPLE_PATH, "--overlay", OVERLAY_PATH, "--dry-run"],
    &["upgrade", "shop", EXAMPLE_PATH, "--overlay", OVERLAY_PATH, "--settle", "1s"],
    &["run", "shop", "ledger", "backup"],
    &["rollback", "shop", "--settle", "1s"],
    &["run", "shop", "ledger", "backup"],
    &["history", "shop"],
    &["uninstall", "shop"],
];

const OPENING: &str = "\
This demo uses charmline's sandbox, a local stand-in for a Juju controller.
Each command below goes through the gRPC API, and the charms run as real processes.";

const CLOSING: &str = "
The sandbox and its files are gone. To try it yourself:

  charmline serve --sandbox                  # leave this running
  charmline install shop examples/shop       # from a checkout, or give your own bundle
  charmline run shop ledger backup parts=3
  grpcurl -plaintext 127.0.0.1:50051 list

For a real controller: charmline serve --juju-data ~/.local/share/juju";

pub async fn run() -> anyhow::Result<()> {
    let stop = stop_requested()?;
    say(OPENING)?;
    let example = tempfile::Builder::new().prefix("charmline-demo-").tempdir()?;
    write_example(example.path())?;

    let running = Running::start(serve::Args::try_parse_from([
        "serve",
        "--sandbox",
        "--listen",
        "127.0.0.1:0",
    ])?)
    .await?;
    // The scheme overrides any TLS settings in the environment.
    let server = format!("http://{}", running.address());
    let shown = tokio::select! {
        shown = show(&server, example.path()) => shown,
        () = stop => Err(anyhow!("the demo was interrupted")),
    };
    running.stop().await;
    example.close()?;
    shown.and_then(|()| say(CLOSING))
}

async fn show(server: &str, example: &Path) -> anyhow::Result<()> {
    for step in STEPS {
        say(format_args!("\n$ charmline {}", step.join(" ")))?;
        let words = step.iter().map(|word| match word.strip_prefix(EXAMPLE_PATH) {
            Some(rest) => example.join(rest.trim_start_matches('/')).into_os_string(),
            None => word.into(),
        });
        let flags = ["--server", server, "--timeout", "2m"].map(Into::into);
        let Cli { command: Command::Client(command) } =
            Cli::try_parse_from(["charmline".into()].into_iter().chain(words).chain(flags))?
        else {
            bail!("{step:?} is not a client command");
        };
        command.run().await?;
    }
    Ok(())
}

fn write_example(folder: &Path) -> std::io::Result<()> {
    for (name, content) in EXAMPLE {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mode = if content.starts_with("#!") { 0o700 } else { 0o600 };
        fs::File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?
            .write_all(content.as_bytes())?;
    }
    Ok(())
}
