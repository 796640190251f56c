//! The configuration file's sections, for settings that are too structured to be flags.

mod clusters;
mod controllers;
mod folder;
mod repositories;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use formats::names::InvalidName;
use formats::yaml;
use kubernetes::health::Rules;
use serde::Deserialize;
use tools::http::Origin;

pub use self::folder::{Folder, read_text};
use crate::inventory::clusters::DeclaredSource;
use crate::{access, topologies};

/// A part of the file, as it is written. Its structs refuse unknown keys.
pub trait Section {
    /// The validated form that the server uses. Its default stands for an absent section.
    type Checked: Default;

    /// Validates the section and reads its files, without any connection. Errors quote no value.
    fn check(self, folder: &Folder) -> anyhow::Result<Self::Checked>;
}

macro_rules! sections {
    ($($key:ident: $written:ty,)+) => {
        /// What the file declares, checked.
        #[derive(Default)]
        pub struct Declared {
            $(pub $key: <$written as Section>::Checked,)+
        }

        impl Declared {
            pub const KEYS: &[&str] = &[$(stringify!($key)),+];

            /// Reads the sections, ignoring the file's other keys, which are flags. This blocks.
            pub fn read(text: &str, folder: &Folder) -> anyhow::Result<Self> {
                #[derive(Deserialize)]
                struct Written {
                    $($key: Option<$written>,)+
                }
                let written: Written = yaml::parse_operator_file(text)?;
                Ok(Self {$(
                    $key: written.$key.map(|section| section.check(folder)).transpose()
                        .context(stringify!($key))?.unwrap_or_default(),
                )+})
            }
        }
    };
}

sections! {
    controllers: Vec<controllers::Entry>,
    clusters: Vec<clusters::Entry>,
    health_checks: Rules,
    repositories: Vec<repositories::Entry>,
    access: access::Config,
    topologies: topologies::Settings,
}

/// Reads the `access` section alone, so that no other section's files are needed. This blocks.
pub fn read_access(path: &Path) -> anyhow::Result<access::Config> {
    #[derive(Deserialize)]
    struct Written {
        access: Option<access::Config>,
    }
    let Written { access } = yaml::parse_operator_file(&read_text(path)?)?;
    access.unwrap_or_default().check(&Folder::of(path)?)
}

impl Section for topologies::Settings {
    type Checked = Self;

    fn check(mut self, folder: &Folder) -> anyhow::Result<Self> {
        self.paths().for_each(|path| *path = folder.path(&*path));
        Ok(self)
    }
}

impl Section for Rules {
    type Checked = Self;

    fn check(self, _: &Folder) -> anyhow::Result<Self> {
        Rules::check(&self).map_err(anyhow::Error::msg)?;
        Ok(self)
    }
}

impl Section for access::Config {
    type Checked = Self;

    fn check(mut self, folder: &Folder) -> anyhow::Result<Self> {
        self.paths().for_each(|path| *path = folder.path(&*path));
        Ok(self)
    }
}

pub type DeclaredClusters = BTreeMap<String, DeclaredSource>;
pub type DeclaredRepositories = BTreeMap<String, Origin>;

/// An entry in a list whose names must be unique.
trait Named {
    type Checked;
    const CHECK_NAME: fn(&str) -> Result<(), InvalidName>;

    fn name(&self) -> &str;
    fn check(self, folder: &Folder) -> anyhow::Result<Self::Checked>;
}

fn by_name<T: Named>(
    entries: Vec<T>,
    folder: &Folder,
) -> anyhow::Result<BTreeMap<String, T::Checked>> {
    let mut checked = BTreeMap::new();
    for (entry, number) in entries.into_iter().zip(1..) {
        let name = entry.name().to_owned();
        // The error gives the entry's position, as the name may be a URL with a password.
        T::CHECK_NAME(&name)
            .map_err(|invalid| anyhow!("number {number} has an invalid name: {}", invalid.rule))?;
        ensure!(!checked.contains_key(&name), "{name} is declared twice; keep one");
        let entry = entry.check(folder).with_context(|| name.clone())?;
        checked.insert(name, entry);
    }
    Ok(checked)
}
