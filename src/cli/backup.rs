//! `charmline backup`

use std::path::PathBuf;

use anyhow::Context;

use super::output::say;
use super::serve::default_state_dir;
use crate::server::back_up;

const EXAMPLES: &str = "\
Example:
  charmline backup copy.db --state-dir /var/lib/charmline";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A new file for the copy
    file: PathBuf,
    /// The server's state folder [default: ~/.local/state/charmline]
    #[arg(long, env = "CHARMLINE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let folder = args.state_dir.or_else(default_state_dir).context("give --state-dir")?;
    back_up(&folder, &args.file).await?;
    say(format_args!(
        "Wrote {}. It cannot be read without the store's key, so keep that too.",
        args.file.display()
    ))
}
