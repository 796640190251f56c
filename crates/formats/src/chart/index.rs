//! A repository's `index.yaml`, and the choice of a version.

use std::collections::BTreeMap;

use nodejs_semver::{Range, Version};
use serde::Deserialize;

use crate::{listing, yaml};

pub const FILE: &str = "index.yaml";
pub const MAX_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
pub struct Index {
    pub entries: BTreeMap<String, Vec<Entry>>,
}

#[derive(Deserialize)]
pub struct Entry {
    pub version: String,
    #[serde(default)]
    pub urls: Vec<String>,
    /// The archive's SHA-256.
    pub digest: Option<String>,
}

/// One version, or a range as Helm writes them. Empty text means the latest that is no pre-release.
#[derive(Clone)]
pub struct Wanted {
    text: String,
    range: Range,
}

impl Index {
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        let documents = yaml::decode(bytes).and_then(|text| yaml::parse_generated(&text));
        let documents = documents.map_err(|error| error.to_string())?;
        documents.into_iter().next().ok_or_else(|| "it is empty".to_owned())
    }
}

impl Wanted {
    pub fn parse(text: &str) -> Result<Self, String> {
        let problem =
            || format!("{text:.100} is neither a version nor a range such as ^1.2 or 1.x");
        let range = if text.is_empty() { "*" } else { text }.replace(',', " ");
        // The range's parser passes over words that it does not know, which would widen the range.
        let is_known = |word: &str| word == "-" || Range::parse(word).is_ok();
        let mut words =
            range.split([' ', '|']).map(|word| word.trim_start_matches(['<', '>', '=']));
        if text.len() > 200 || !words.all(|word| word.is_empty() || is_known(word)) {
            return Err(problem());
        }
        Ok(Self { text: text.to_owned(), range: Range::parse(range).map_err(|_| problem())? })
    }

    /// The version, if the text is one in full.
    pub fn exact(&self) -> Option<&str> {
        let is_whole = |version: Version| version.to_string() == self.text.trim_start_matches('v');
        Version::parse(&self.text).is_ok_and(is_whole).then_some(&self.text)
    }

    /// The version that is written just so, or else the highest that fits. An error lists them all.
    pub fn choose<'a>(
        &self,
        versions: impl IntoIterator<Item = &'a str>,
    ) -> Result<&'a str, String> {
        let parsed =
            versions.into_iter().filter_map(|text| Some((Version::parse(text).ok()?, text)));
        let mut all: Vec<_> = parsed.collect();
        all.sort_by(|a, b| b.0.cmp(&a.0));
        let exact = all.iter().find(|(_, text)| *text == self.text);
        let chosen =
            exact.or_else(|| all.iter().find(|(version, _)| self.range.satisfies(version)));
        chosen.map(|(_, text)| *text).ok_or_else(|| {
            let wanted = if self.text.is_empty() { "but pre-releases" } else { &self.text };
            format!("no version {wanted} (it has: {})", listing(all.iter().map(|(_, text)| text)))
        })
    }
}
