//! A flag's names in the environment and the file, and how their values become arguments.

use std::any::TypeId;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use clap::{Arg, ArgAction, Command};
use formats::{listing, yaml};

use crate::server::Folder;

const SOCKET: &str = "unix:";
/// Shorter values are not redacted from errors, since they would match parts of ordinary words.
const SHORTEST_SECRET: usize = 4;

pub struct Flag<'a> {
    /// The flag's key in the configuration file.
    pub key: String,
    arg: &'a Arg,
}

impl<'a> Flag<'a> {
    pub fn of(arg: &'a Arg) -> Option<Self> {
        Some(Self { key: arg.get_long()?.replace('-', "_"), arg })
    }

    pub fn id(&self) -> &str {
        self.arg.get_id().as_str()
    }

    pub fn long(&self) -> String {
        format!("--{}", self.arg.get_long().unwrap_or_default())
    }

    pub fn variable(&self) -> String {
        format!("CHARMLINE_{}", self.key.to_uppercase())
    }

    pub fn is_list(&self) -> bool {
        matches!(self.arg.get_action(), ArgAction::Append)
    }

    /// Converts an environment variable's value to arguments. Commas separate a list's items.
    pub fn spell_variable(&self, value: OsString) -> anyhow::Result<Vec<OsString>> {
        match value.to_str().filter(|_| self.is_list()) {
            Some(list) => {
                let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
                self.spell(items.map(OsString::from))
            }
            None => self.spell([value]),
        }
    }

    /// Converts the file's values to arguments. Relative paths start at the file's folder.
    pub fn spell_written(
        &self,
        values: &[String],
        folder: &Folder,
    ) -> anyhow::Result<Vec<OsString>> {
        ensure!(values.iter().all(|value| !value.is_empty()), "it is empty; leave it out");
        self.spell(values.iter().map(|value| match value.strip_prefix(SOCKET) {
            Some(path) if !path.is_empty() => joined(SOCKET, folder.path(path)),
            _ if self.takes_as_path(value) => folder.path(value).into(),
            _ => value.into(),
        }))
    }

    fn takes_as_path(&self, value: &str) -> bool {
        let is_program = self.arg.get_value_names().is_some_and(|names| names == ["PROGRAM"]);
        // A program's bare name is looked for on `PATH`.
        self.arg.get_value_parser().type_id() == TypeId::of::<PathBuf>()
            && (!is_program || value.contains('/'))
    }

    fn spell(&self, values: impl IntoIterator<Item = OsString>) -> anyhow::Result<Vec<OsString>> {
        let mut spelt = Vec::new();
        for value in values {
            if self.arg.get_action().takes_values() {
                self.check(&value)?;
                spelt.push(joined(&format!("{}=", self.long()), value));
            } else if yaml::parse_switch(&value.to_string_lossy()).map_err(anyhow::Error::msg)? {
                spelt.push(self.long().into());
            }
        }
        Ok(spelt)
    }

    /// Tries the flag's parser here, since the final parse would quote a value that it refuses.
    fn check(&self, value: &OsStr) -> anyhow::Result<()> {
        let alone = Arg::new("it").long("it").value_parser(self.arg.get_value_parser().clone());
        let alone = alone.value_delimiter(self.arg.get_value_delimiter());
        let alone = alone.ignore_case(self.arg.is_ignore_case_set());
        let trial = Command::new("trial").no_binary_name(true).arg(alone);
        let Err(error) = trial.try_get_matches_from([joined("--it=", value)]) else {
            return Ok(());
        };

        let (value, choices) = (value.to_string_lossy(), self.arg.get_possible_values());
        Err(match error.source().map(ToString::to_string) {
            Some(cause) if value.len() < SHORTEST_SECRET => anyhow!(cause),
            Some(cause) => anyhow!(cause.replace(&*value, "the value")),
            None if choices.is_empty() => anyhow!("{}", error.kind()),
            None => {
                anyhow!("write one of: {}", listing(choices.iter().map(|choice| choice.get_name())))
            }
        })
    }
}

fn joined(start: &str, rest: impl AsRef<OsStr>) -> OsString {
    [OsStr::new(start), rest.as_ref()].into_iter().collect()
}
