//! Repositories, the sources that come from them and from Charmhub, and collecting artifacts.

mod charmhub;
mod collection;
mod downloading;
mod registering;
mod sources;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Server, Web, charm_folder, merged, zip_of_folder};

const PASSWORD: &str = "s3cret-mark";

async fn add(server: &Server, name: &str, url: &str, more: Value) -> Value {
    let request = merged(json!({"name": name, "url": url}), more);
    server.succeed("AddRepository", request).await["add_repository"].take()
}

/// Makes a server demand a password, and gives what a repository needs to get in.
fn guard(web: &Web) -> Value {
    web.require(&basic_header());
    json!({"basic": {"user": "bob", "password": PASSWORD}, "ca_certificate": web.ca_certificate})
}

fn basic_header() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("bob:{PASSWORD}")))
}

fn probe_charm() -> Vec<u8> {
    BASE64_STANDARD.decode(zip_of_folder(&charm_folder("probe"))).unwrap()
}

fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

fn install(name: &str, source: Value) -> Value {
    json!({"name": name, "source": source, "wait": {"settle": "0s"}})
}
