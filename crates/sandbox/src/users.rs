//! Who may log in, and with what.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::error::{Error, Result};

/// The only superuser.
pub const ADMIN: &str = "admin";
pub const DISCHARGE_REQUIRED: &str = "macaroon discharge required";
const LOGIN_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

pub struct Users(Mutex<BTreeMap<String, User>>);

#[derive(Default)]
struct User {
    password: String,
    /// The clouds on which the user may add models.
    clouds: BTreeSet<String>,
    logins: Vec<MacaroonLogin>,
}

/// What `juju login` leaves with the client. The sandbox remembers it whole, and so signs nothing.
#[derive(Clone)]
pub struct MacaroonLogin {
    /// A macaroon and its discharge.
    pub macaroons: Value,
    pub expires: Timestamp,
}

impl Users {
    pub fn new() -> Self {
        let admin = User { password: Uuid::new_v4().simple().to_string(), ..User::default() };
        Self(Mutex::new([(ADMIN.to_owned(), admin)].into()))
    }

    pub fn add(&self, name: String, password: String, clouds: BTreeSet<String>) -> Result<()> {
        let mut users = self.0.lock();
        if name.is_empty()
            || !name.chars().all(|character| character.is_ascii_alphanumeric() || character == '-')
        {
            return Err(Error::not_valid(format!("user name {name:?}")));
        } else if users.contains_key(&name) {
            return Err(Error::already_exists(format!("user {name:?}")));
        }
        users.insert(name, User { password, clouds, logins: Vec::new() });
        Ok(())
    }

    pub fn password_of(&self, name: &str) -> Result<String> {
        self.0.lock().get(name).map(|user| user.password.clone()).ok_or_else(|| unknown(name))
    }

    pub fn check_exists(&self, name: &str) -> Result<()> {
        self.password_of(name).map(drop)
    }

    pub fn may_use_cloud(&self, name: &str, cloud: &str) -> bool {
        name == ADMIN || self.0.lock().get(name).is_some_and(|user| user.clouds.contains(cloud))
    }

    /// `authority` is the URL at which the controller would check a password.
    pub fn issue_macaroons(&self, name: &str, authority: &str) -> Result<MacaroonLogin> {
        let expires = Timestamp::now() + LOGIN_LIFETIME;
        let discharge = json!({
            "c": [{"i": format!("declared username {name}")}, {"i": format!("time-before {expires}")}],
            "i64": "AwA",
            "s64": random_base64(),
        });
        let login = MacaroonLogin { macaroons: json!([macaroon(authority), discharge]), expires };
        self.0.lock().get_mut(name).ok_or_else(|| unknown(name))?.logins.push(login.clone());
        Ok(login)
    }

    pub fn expire_macaroons(&self) {
        self.0.lock().values_mut().for_each(|user| user.logins.clear());
    }

    /// Each of `presented` is a macaroon with its discharges.
    pub fn check_macaroons(&self, name: &str, presented: &[Value]) -> Result<()> {
        let is_presented = |login: &MacaroonLogin| {
            login.expires > Timestamp::now() && presented.contains(&login.macaroons)
        };
        let users = self.0.lock();
        let mut holders =
            users.iter().filter(|(_, user)| user.logins.iter().any(is_presented)).peekable();
        match holders.peek() {
            None => Err(Error::coded(DISCHARGE_REQUIRED, "invalid login macaroon")),
            Some(_) => holders
                .any(|(holder, _)| holder == name)
                .then_some(())
                .ok_or_else(Error::permission_denied),
        }
    }
}

/// A macaroon that admits nobody without a discharge from `authority`.
pub fn macaroon(authority: &str) -> Value {
    json!({
        "c": [
            {"i": format!("time-before {}", Timestamp::now() + LOGIN_LIFETIME)},
            {"i64": "AwA", "v64": random_base64(), "l": authority},
        ],
        "l": "juju model sandbox",
        "i64": random_base64(),
        "s64": random_base64(),
    })
}

/// The name in a tag such as `user-bob` or `user-bob@local`.
pub fn name_in(tag: &str) -> Result<&str> {
    let name = tag.strip_prefix("user-").map(|name| name.strip_suffix("@local").unwrap_or(name));
    name.filter(|name| !name.is_empty())
        .ok_or_else(|| Error::new(format!("{tag:?} is not a valid user tag")))
}

fn unknown(name: &str) -> Error {
    Error::coded("user not found", format!("user {name:?} not found"))
}

fn random_base64() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(Uuid::new_v4()))
}
