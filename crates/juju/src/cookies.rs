//! The cookies that `juju login` and `juju register` leave in place of a password.
//!
//! Each holds a macaroon that Juju accepts for a day. The file is read at every login, so a new
//! `juju login` takes effect without a restart.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;

const PREFIX: &str = "macaroon-";

/// A cookie has no `Debug`, so that it cannot be logged.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Cookie {
    name: String,
    value: String,
}

pub struct Cookies(Vec<Cookie>);

impl Cookies {
    /// An error says why the file is of no use, without quoting it.
    pub async fn read(file: &Path) -> Result<Self, String> {
        let bytes = tokio::fs::read(file).await;
        let bytes = bytes.map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        let cookies: Option<Vec<Cookie>> = serde_json::from_slice(&bytes)
            .map_err(|_| format!("{} is not a list of cookies", file.display()))?;
        let mut cookies = cookies.unwrap_or_default();
        cookies.retain(|cookie| cookie.name.starts_with(PREFIX));
        Ok(Self(cookies))
    }

    /// The macaroons in the form that `Login` takes.
    pub fn macaroons(&self) -> Value {
        let decode = |cookie: &Cookie| {
            serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(&cookie.value).ok()?).ok()
        };
        self.0.iter().filter_map(decode).collect()
    }

    /// The value of the `Cookie` header.
    pub fn header(&self) -> String {
        let pairs = self.0.iter().map(|Cookie { name, value }| format!("{name}={value}"));
        pairs.collect::<Vec<_>>().join("; ")
    }
}
