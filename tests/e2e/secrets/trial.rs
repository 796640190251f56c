//! A server at trace level, and all that it has said.

use std::ops::Deref;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tonic::Code;

use super::settings;
use crate::configuration::Setup;
use crate::controllers::registration;
use crate::support::sandbox::Sandbox;
use crate::support::{Rig, Server, Web};

pub const MARK: &str = "s3cret-mark";

/// A secret that says which input it came through.
pub fn mark(input: &str) -> String {
    format!("{MARK}-{input}")
}

pub struct Trial {
    pub rig: Rig,
    /// Stands in for repositories and clusters. Its error pages quote the request's headers.
    pub web: Web,
    secrets: Mutex<Vec<String>>,
    /// Each text, after where it is from.
    said: Mutex<Vec<(String, String)>>,
    _setup: Setup,
}

impl Trial {
    pub async fn start(series: &str, flags: &[&str]) -> Self {
        let (sandbox, web) = (Sandbox::start(series).await, Web::secure().await);
        let given = registration(sandbox.juju_data(), "");
        let setup = settings::marked(&given, &web);
        let (file, token) = (setup.file(), mark("variable"));
        let environment =
            [("RUST_LOG", "trace"), ("CHARMLINE_CONFIG", &file), ("CHARMLINE_TOKEN", &token)];
        let juju_data = ["--juju-data", sandbox.juju_data().to_str().unwrap()];
        let server = Server::start_with(&environment, &[&juju_data, flags].concat()).await;
        let password = given["user_password"]["password"].as_str().unwrap().to_owned();
        let secrets = vec![MARK.to_owned(), password].into();
        Self { rig: Rig { server, sandbox }, web, secrets, said: Mutex::default(), _setup: setup }
    }

    /// For a secret that cannot carry the mark.
    pub fn also_secret(&self, secret: &str) {
        self.secrets.lock().push(secret.to_owned());
    }

    /// Adds to what [`Self::assert_no_leak`] looks through.
    pub fn search(&self, origin: &str, text: impl AsRef<[u8]>) {
        let text = String::from_utf8_lossy(text.as_ref()).into_owned();
        assert!(!text.is_empty() || origin.starts_with('/'), "{origin} is empty");
        self.said.lock().push((origin.to_owned(), text));
    }

    /// Runs an operation that must succeed, and gives its events.
    pub async fn accepted(&self, rpc: &str, request: Value) -> String {
        let ended = self.rig.start(rpc, request).await.end().await;
        ended.success();
        let events = json!(ended.events).to_string();
        self.search(rpc, &events);
        events
    }

    pub async fn refused(&self, rpc: &str, request: Value) {
        self.search(rpc, format!("{:?}", self.refusal(rpc, request).await));
    }

    /// Runs an operation in which Juju refuses `method`, and quotes the secret of each of `inputs`.
    pub async fn quoted_by_juju(&self, method: &str, inputs: &[&str], rpc: &str, request: Value) {
        let quoted: Vec<String> = inputs.iter().map(|input| mark(input)).collect();
        let message = format!("cannot use {quoted:?}");
        self.fault("refuse", json!({"request": method, "message": message, "code": ""})).await;
        let ended = self.rig.start(rpc, request).await.end().await;
        let failure = ended.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED");
        failure.mentions(&["cannot use"]);
        self.search(rpc, format!("{failure:?}\n{}", json!(ended.events)));
    }

    pub fn assert_no_leak(&self) {
        let (secrets, said) = (self.secrets.lock(), self.said.lock());
        let spelt: Vec<String> = secrets.iter().flat_map(|secret| spellings(secret)).collect();
        let leaks = said.iter().filter_map(|(origin, text)| {
            let found = spelt.iter().find(|secret| text.contains(*secret))?;
            let line = text.lines().find(|line| line.contains(found))?;
            Some(format!("{found} is in {origin}: {line:.1000}"))
        });
        let leaks: Vec<String> = leaks.collect();
        assert!(leaks.is_empty(), "{leaks:#?}");
    }
}

/// As text, in hexadecimal, as a list of bytes, and in base64 at each of its three alignments.
fn spellings(secret: &str) -> Vec<String> {
    let bytes = secret.as_bytes();
    let listed = format!("{bytes:?}").replace(['[', ']'], "");
    let aligned = (0..3).map(|skipped| bytes[skipped..].as_chunks::<3>().0.as_flattened());
    let plain = [secret.to_owned(), hex::encode(bytes), listed.replace(' ', ""), listed];
    aligned.map(|whole| BASE64_STANDARD.encode(whole)).chain(plain).collect()
}

impl Deref for Trial {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

#[test]
fn a_secret_is_found_anywhere_in_base64() {
    for user in ["a", "ab", "abc"] {
        let header = BASE64_STANDARD.encode(format!("{user}:{}", mark("password")));
        assert!(spellings(MARK).iter().any(|spelling| header.contains(spelling)), "{user}");
    }
}
