//! Names that a caller is limited to.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// In each pattern, `*` stands for any text and `?` for one character.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Patterns(Vec<WildMatch>);

impl Patterns {
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = String;

    fn try_from(patterns: Vec<String>) -> Result<Self, String> {
        let is_usable = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-*?".contains(c);
        match patterns.iter().find(|it| it.is_empty() || !it.chars().all(is_usable)) {
            Some(pattern) => Err(format!(
                "{pattern:?} can match no name; use lower-case letters, digits, -, * and ?, and no owner"
            )),
            None => Ok(Self(patterns.iter().map(|pattern| WildMatch::new(pattern)).collect())),
        }
    }
}

impl From<Patterns> for Vec<String> {
    fn from(Patterns(patterns): Patterns) -> Self {
        patterns.iter().map(ToString::to_string).collect()
    }
}
