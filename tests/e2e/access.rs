//! Listeners, TLS, callers, roles and limits.

mod callers;
mod envoy;
mod jwts;
mod limits;
mod listeners;
mod reloading;
mod roles;
mod tenants;
mod tls;

use std::fs;
use std::ops::Deref;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Grpc, Server, eventually, merged, probe_bundle};

/// A folder for the files that a server is started with.
pub struct Files(TempDir);

impl Files {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Replaces the file in one step, and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path("new"), content).unwrap();
        fs::rename(self.path("new"), self.path(name)).unwrap();
        self.path(name)
    }

    pub async fn serve(self, access: Value, flags: &[&str]) -> Guarded {
        let config = self.write("config.yaml", json!({"access": access}).to_string());
        let server = Server::start(&[&["--config", &config], flags].concat()).await;
        Guarded { server, files: self }
    }
}

/// A server with callers.
pub struct Guarded {
    server: Server,
    files: Files,
}

impl Guarded {
    /// A client with the token of one of [`caller`]'s.
    pub fn by(&self, name: &str) -> Grpc {
        self.with_header("authorization", &format!("Bearer {}", token(name)))
    }

    /// Waits for an audit line for this RPC that has all these parts.
    async fn audits(&self, rpc: &str, parts: &[&str]) {
        eventually(&format!("{rpc} to be audited with {parts:?}"), async || {
            self.audit_of(rpc).iter().any(|line| parts.iter().all(|part| line.contains(part)))
        })
        .await;
    }

    fn audit_of(&self, rpc: &str) -> Vec<String> {
        let (log, field) = (self.log(), format!("rpc=\"{rpc}\""));
        let lines = log.lines().filter(|it| it.contains("charmline::audit") && it.contains(&field));
        lines.map(str::to_owned).collect()
    }
}

impl Deref for Guarded {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

fn token(name: &str) -> String {
    format!("s3cret-of-{name}")
}

pub fn caller(name: &str, role: &str, limits: Value) -> Value {
    merged(json!({"name": name, "role": role, "token": token(name)}), limits)
}

/// A caller for each role, named after it.
fn one_of_each() -> Vec<Value> {
    ["viewer", "operator", "admin"].map(|role| caller(role, role, json!({}))).into()
}

fn install(name: &str, changes: Value) -> Value {
    let source = probe_bundle("applications: {db: {charm: ./probe, num_units: 1}}");
    merged(json!({"name": name, "source": source, "wait": {"settle": "0s"}}), changes)
}

/// Who the server takes this client for, by its refusal of an admin's call, or else the reason.
async fn who(client: &Grpc) -> String {
    let refusal = client.refusal("GetCredential", json!({})).await;
    let name = refusal.message.split_once("and caller ").and_then(|it| it.1.split(' ').next());
    name.unwrap_or(&refusal.reason).to_owned()
}

/// One field of each item of a list, read in pages of one.
async fn listed(client: &Grpc, rpc: &str, items: &str, field: &str) -> Vec<String> {
    let (mut all, mut token) = (Vec::new(), json!(""));
    loop {
        let page = client.call(rpc, json!({"page_size": 1, "page_token": token})).await;
        let items = page[items].as_array().unwrap();
        all.extend(items.iter().map(|item| item[field].as_str().unwrap().to_owned()));
        token = page["next_page_token"].clone();
        if token == "" {
            return all;
        }
        assert_eq!(items.len(), 1, "a page that is not the last is full");
    }
}
