//! `charmline completions`

use clap::Command;
use clap_complete::Shell;

use super::output::say;

const EXAMPLES: &str = "\
Examples:
  charmline completions bash > ~/.local/share/bash-completion/completions/charmline
  charmline completions zsh > ~/.zfunc/_charmline
  charmline completions fish > ~/.config/fish/completions/charmline.fish";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell to write the script for
    shell: Shell,
}

pub fn run(args: Args, mut command: Command) -> anyhow::Result<()> {
    // Generate into memory first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    let name = command.get_name().to_owned();
    clap_complete::generate(args.shell, &mut command, name, &mut script);
    say(String::from_utf8_lossy(&script).trim_end())
}
