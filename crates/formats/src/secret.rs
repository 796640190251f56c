//! The name and the values of a user secret.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

const MAX_ENCODED_BYTES: usize = 1_000_000;

/// A secret's values by key, in base64 as Juju takes them. The type has no `Debug`, so that it
/// cannot be logged.
#[derive(Serialize, Deserialize)]
pub struct Content(BTreeMap<String, String>);

impl Content {
    /// An error quotes no invalid key, which might be a value in the wrong place.
    pub fn new<'a>(values: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Self, String> {
        let (mut encoded, mut size) = (BTreeMap::new(), 0);
        for (key, value) in values {
            if !is_key(key) {
                return Err("a key must have three or more lower-case letters and digits, \
                            start with a letter, and have only single inner hyphens"
                    .to_owned());
            }
            size += key.len() + value.len().div_ceil(3) * 4;
            if size > MAX_ENCODED_BYTES {
                return Err(format!("it is over {MAX_ENCODED_BYTES} bytes in base64"));
            }
            if encoded.insert(key.to_owned(), BASE64_STANDARD.encode(value)).is_some() {
                return Err(format!("key {key} is given twice"));
            }
        }
        if encoded.is_empty() {
            return Err("it needs at least one value".to_owned());
        }
        Ok(Self(encoded))
    }

    pub fn in_base64(&self) -> &BTreeMap<String, String> {
        &self.0
    }

    /// Each value in base64 and as plain text, so that both can be redacted from messages.
    pub fn spellings(&self) -> impl Iterator<Item = String> {
        let plain = |encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok();
        self.0.values().cloned().chain(self.0.values().filter_map(plain))
    }
}

/// Checks a secret's name. A name has no colon, which distinguishes it from a URI.
pub fn check_name(name: &str) -> Result<(), &'static str> {
    let ok = (1..=128).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    ok.then_some(()).ok_or("use 1 to 128 letters, digits, dots, hyphens and underscores")
}

fn is_key(key: &str) -> bool {
    let is_word = |part: &str| {
        !part.is_empty() && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    };
    key.starts_with(|first: char| first.is_ascii_lowercase())
        && key.split('-').all(is_word)
        && key.split('-').map(str::len).sum::<usize>() >= 3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_follow_jujus_rule() {
        for good in ["key", "a-b-c", "tls-key2"] {
            assert!(is_key(good), "{good}");
        }
        for bad in ["", "ab", "a-b", "1ab", "Key", "a--bc", "key-", "a_bc"] {
            assert!(!is_key(bad), "{bad}");
        }
    }
}
