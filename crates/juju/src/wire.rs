//! Shapes that all facades share, and lenient decoding.
//!
//! Juju's schemas mark as required many fields that arrive absent or null, so every reply type
//! has `#[serde(default)]`, and every list or map in one is read through [`or_default`].

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{Error, Refusal};

/// A facade, with the versions of it whose shapes this client knows.
#[derive(Clone, Copy)]
pub struct Facade {
    pub name: &'static str,
    pub versions: &'static [u32],
}

impl Facade {
    pub const fn method(self, name: &'static str) -> Method {
        Method { facade: self, name }
    }
}

#[derive(Clone, Copy)]
pub struct Method {
    pub facade: Facade,
    pub name: &'static str,
}

#[derive(Deserialize)]
pub struct Envelope<T> {
    #[serde(default)]
    error: String,
    #[serde(default, rename = "error-code")]
    error_code: String,
    #[serde(default, rename = "error-info")]
    error_info: Value,
    response: Option<T>,
}

impl<T: Default> Envelope<T> {
    /// The details of a redirect, which may be null, or `None` if the reply is not a redirect.
    pub fn redirect(&self) -> Option<&Value> {
        (self.error_code == "redirection required").then_some(&self.error_info)
    }

    pub fn open(self) -> Result<T, Refusal> {
        if self.error.is_empty() && self.error_code.is_empty() {
            Ok(self.response.unwrap_or_default())
        } else {
            Err(Refusal { message: self.error, code: self.error_code })
        }
    }
}

/// The reply to a bulk call: one item for each argument, in order.
#[derive(Default, Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
pub struct Bulk<T> {
    #[serde(
        default,
        alias = "Results",
        alias = "actions",
        alias = "machines",
        deserialize_with = "or_default"
    )]
    results: Vec<Item<T>>,
}

#[derive(Deserialize)]
struct Item<T> {
    error: Option<Refusal>,
    #[serde(flatten)]
    value: T,
}

impl<T> Bulk<T> {
    pub fn items(self, method: Method, expected: usize) -> Result<Vec<Result<T, Refusal>>, Error> {
        if self.results.len() != expected {
            let cause = format!("it has {} results for {expected} arguments", self.results.len());
            return Err(Error::Malformed { method: method.name, cause });
        }
        Ok(self.all().collect())
    }

    /// For a call whose number of results is not known beforehand.
    pub fn all(self) -> impl Iterator<Item = Result<T, Refusal>> {
        self.results.into_iter().map(|item| item.error.map_or(Ok(item.value), Err))
    }

    pub fn only(self, method: Method) -> Result<T, Error> {
        self.items(method, 1)?.swap_remove(0).map_err(|refusal| refusal.of(method.name))
    }
}

/// A reply or an item that says nothing but whether it failed.
#[derive(Default, Deserialize)]
pub struct Empty {}

/// An item that holds its value under `result`.
#[derive(Default, Deserialize)]
#[serde(bound = "T: Default + Deserialize<'de>")]
pub struct Wrapped<T> {
    #[serde(default, deserialize_with = "or_default")]
    pub result: T,
}

pub fn entities(tags: impl IntoIterator<Item = String>) -> Value {
    json!({"entities": tags.into_iter().map(|tag| json!({"tag": tag})).collect::<Value>()})
}

/// Go writes an empty list or map as `null`.
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// A time that has not been reached is `null`, or Go's zero in the year 1.
pub fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    Ok(text.and_then(|text| text.parse().ok()).filter(|time| *time > Timestamp::UNIX_EPOCH))
}
