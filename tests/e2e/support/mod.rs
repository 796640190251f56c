//! What the tests share.

mod collector;
mod events;
mod fixtures;
mod grpc;
pub mod kube;
mod probes;
mod proxy;
mod rig;
pub mod sandbox;
pub mod schema;
mod server;
mod ssh_host;
pub mod streams;
mod web;
pub mod witness;

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

pub use collector::Collector;
pub use events::Events;
pub use fixtures::{
    Gate, charm_folder, edited_charm, edited_store, probe_bundle, zip_of, zip_of_folder,
};
pub use grpc::{Grpc, Refusal, request_fields, rpcs, services};
pub use probes::Probes;
pub use proxy::{Proxy, Trap};
pub use rig::Rig;
pub use server::{Server, charmline};
pub use ssh_host::SshHost;
pub use testing::prerequisites::{
    has_program, has_user_namespaces, live_kubeconfig, live_rig, python_has, reference_data,
};
pub use testing::{Dice, Postgres};
pub use web::{Page, Web};

/// Far longer than anything should take, so that a hang fails and a busy machine does not. A real
/// controller has machines to start.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    Duration::from_secs(if std::env::var_os("CHARMLINE_LIVE_JUJU_DATA").is_some() {
        480
    } else {
        90
    })
});

pub async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(*PATIENCE, work)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// For a condition that no event announces.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    in_time(what, async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// Those of the methods that a series has.
pub fn served_by(
    series: &str,
    methods: impl IntoIterator<Item = &'static str>,
) -> Vec<&'static str> {
    let is_served = |method: &&str| series != "2.9" || !method.ends_with("DeployFromRepository");
    methods.into_iter().filter(is_served).collect()
}

/// A size that the environment may raise, for a long run of the same test.
pub fn size_from(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |size| size.parse().unwrap())
}

/// Prints a figure straight to stderr, as the harness hides what a passing test prints.
pub fn report(figure: impl std::fmt::Display) {
    writeln!(std::io::stderr(), "{figure}").ok();
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

/// `base` with the members of `changes`, at any depth.
pub fn merged(mut base: serde_json::Value, changes: serde_json::Value) -> serde_json::Value {
    let (Some(members), serde_json::Value::Object(changes)) =
        (base.as_object_mut(), changes.clone())
    else {
        return changes;
    };
    for (key, change) in changes {
        let old = members.remove(&key).unwrap_or_default();
        members.insert(key, merged(old, change));
    }
    base
}
