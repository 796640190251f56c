//! Merges `serve`'s settings: flags override the environment, which overrides the config file.
//!
//! The lower layers become flags, so a new flag needs nothing here, and one parser
//! validates them all.

mod file;
mod flag;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Command;
use clap::error::ErrorKind;
use clap::parser::ValueSource;

use self::file::File;
use self::flag::Flag;
use crate::server::Declared;

/// The flag that names the file, and the only one that is not a key in it.
const CONFIG: &str = "config";

pub struct Layered {
    /// A flag for each setting that only a lower layer has, followed by the typed arguments.
    pub arguments: Vec<OsString>,
    pub declared: Declared,
}

/// `typed` is what follows the command's name.
///
/// Only the variables of known flags are looked at. Others with the same prefix are the client's,
/// or are put there by Kubernetes for a Service named charmline.
pub fn merge(
    command: Command,
    typed: &[OsString],
    environment: impl Fn(&str) -> Option<OsString>,
) -> anyhow::Result<Layered> {
    let command = command.no_binary_name(true);
    // A flag may require another that a lower layer sets, so errors are left for the final parse.
    let Ok(matches) = command.clone().ignore_errors(true).try_get_matches_from(typed) else {
        return Ok(Layered { arguments: typed.to_vec(), declared: Declared::default() });
    };
    let variable = |name: &str| environment(name).filter(|value| !value.is_empty());
    let flags: Vec<Flag<'_>> =
        command.get_arguments().filter_map(Flag::of).filter(|flag| flag.key != CONFIG).collect();
    let path = matches.get_one::<PathBuf>(CONFIG).cloned();
    let path = path.or_else(|| variable("CHARMLINE_CONFIG").map(PathBuf::from));
    let read = |path: PathBuf| File::read(&path, &flags).context(path.display().to_string());
    let mut file = path.map(read).transpose()?.unwrap_or_default();

    let (mut arguments, mut origins) = (Vec::new(), Vec::new());
    for flag in &flags {
        if matches.value_source(flag.id()) == Some(ValueSource::CommandLine) {
            continue;
        }
        let name = flag.variable();
        let (spelt, origin) = match (variable(&name), file.flags.remove(&flag.key)) {
            (Some(value), _) => (flag.spell_variable(value).context(name.clone())?, name),
            (None, Some(spelt)) => (spelt, format!("`{}` in the configuration file", flag.key)),
            (None, None) => continue,
        };
        if !spelt.is_empty() {
            origins.push((flag.long(), origin));
        }
        arguments.extend(spelt);
    }
    arguments.extend_from_slice(typed);
    explain_clash(command.clone(), &arguments, &origins)?;
    Ok(Layered { arguments, declared: file.declared })
}

/// Says where conflicting flags were set, since clap would name a flag that nobody typed.
fn explain_clash(
    command: Command,
    arguments: &[OsString],
    origins: &[(String, String)],
) -> anyhow::Result<()> {
    let Err(error) = command.try_get_matches_from(arguments) else { return Ok(()) };
    if error.kind() != ErrorKind::ArgumentConflict {
        return Ok(());
    }
    let message = error.to_string();
    let clash = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    let is_named = |long: &str| clash.split(['\'', ' ', '\n']).any(|word| word == long);
    let named = origins.iter().filter(|(long, _)| is_named(long));
    let notes: String =
        named.map(|(long, origin)| format!("; {long} is set by {origin}")).collect();
    if notes.is_empty() { Ok(()) } else { bail!("{clash}{notes}") }
}
