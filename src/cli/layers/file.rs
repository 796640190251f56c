//! The configuration file's top level, where each key is a flag or a section.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use anyhow::Context;
use formats::{complaints, yaml};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};

use super::flag::Flag;
use crate::server::{Declared, Folder, read_text};

#[derive(Default)]
pub struct File {
    /// Each flag that the file sets, by key, as command-line arguments.
    pub flags: BTreeMap<String, Vec<OsString>>,
    pub declared: Declared,
}

impl File {
    /// Reads and validates the whole file, including settings that a higher layer overrides.
    pub fn read(path: &Path, flags: &[Flag<'_>]) -> anyhow::Result<Self> {
        let (text, folder) = (read_text(path)?, Folder::of(path)?);
        let mut spelt = BTreeMap::new();
        for (flag, values) in yaml::parse_operator_file_with(TopLevel(flags), &text)? {
            let arguments = flag.spell_written(&values, &folder).context(flag.key.clone())?;
            spelt.insert(flag.key.clone(), arguments);
        }
        Ok(Self { flags: spelt, declared: Declared::read(&text, &folder)? })
    }
}

/// Asks for each flag's value as text, so that `1.10` and `007` stay as they are written.
struct TopLevel<'a>(&'a [Flag<'a>]);

/// Validates a key while it is being read, so that an error has that key's line number.
struct Key<'a, 'b> {
    flags: &'a [Flag<'a>],
    seen: &'b mut BTreeSet<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text, or a list of texts")]
enum List {
    One(String),
    Many(Vec<String>),
}

impl<'a, 'de> DeserializeSeed<'de> for TopLevel<'a> {
    type Value = Vec<(&'a Flag<'a>, Vec<String>)>;

    fn deserialize<D: Deserializer<'de>>(self, file: D) -> Result<Self::Value, D::Error> {
        file.deserialize_map(self)
    }
}

impl<'a, 'de> Visitor<'de> for TopLevel<'a> {
    type Value = Vec<(&'a Flag<'a>, Vec<String>)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of settings, as in `state_dir: /var/lib/charmline`")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let (mut written, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(key) = map.next_key_seed(Key { flags: self.0, seen: &mut seen })? {
            let Some(flag) = key else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            let value = if flag.is_list() {
                map.next_value::<Option<List>>()?
            } else {
                map.next_value::<Option<String>>()?.map(List::One)
            };
            match value {
                Some(List::One(value)) => written.push((flag, vec![value])),
                Some(List::Many(values)) => written.push((flag, values)),
                None => {}
            }
        }
        Ok(written)
    }
}

impl<'a, 'de> DeserializeSeed<'de> for Key<'a, '_> {
    type Value = Option<&'a Flag<'a>>;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<Self::Value, D::Error> {
        key.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Key<'a, '_> {
    /// The key's flag, or `None` if the key names a section.
    type Value = Option<&'a Flag<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a setting's name")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<Self::Value, E> {
        let flag = self.flags.iter().find(|flag| flag.key == key);
        if flag.is_none() && !Declared::KEYS.contains(&key) {
            let known = self.flags.iter().map(|flag| flag.key.as_str());
            let known = known.chain(Declared::KEYS.iter().copied());
            return Err(E::custom(complaints::unknown_key(key, known)));
        }
        if !self.seen.insert(key.to_owned()) {
            return Err(E::custom(format!("`{key}` is set a second time")));
        }
        Ok(flag)
    }
}
