//! The witness charm, whose status is its own record of what it has seen.

use serde_json::{Value, json};

use super::{Grpc, charm_folder, edited_charm};

/// An edition in which every hook fails.
pub const BROKEN: &str = "broken";

/// What makes it a sidecar charm.
pub const CONTAINER: &str = "
containers:
  app: {resource: image}
resources:
  image: {type: oci-image}
";

/// A bundle as a source, with this edition of the charm as `./witness`. `metadata` is added to its own.
pub fn bundle(yaml: &str, edition: &str, metadata: &str) -> Value {
    json!({"bundle_yaml": yaml, "files": {"./witness": {"data": charm(edition, metadata)}}})
}

pub fn charm(edition: &str, metadata: &str) -> String {
    let own = std::fs::read_to_string(charm_folder("witness").join("metadata.yaml")).unwrap();
    edited_charm("witness", &[("edition", edition), ("metadata.yaml", &(own + metadata))])
}

/// Asserts that just now the application has this many units, all active, and that each has
/// recorded all of `facts`, such as `edition=2`.
pub async fn assert_seen(
    server: &Grpc,
    model: &str,
    application: &str,
    count: usize,
    facts: &[&str],
) {
    let status = server.call("GetModelStatus", json!({"model": model})).await;
    let mut applications = status["status"]["applications"].as_array().unwrap().iter();
    let found = applications.find(|it| it["name"] == application).unwrap();
    let units = found["units"].as_array().unwrap();
    assert_eq!(units.len(), count, "{found}");
    for unit in units {
        let record: Vec<_> = unit["workload"]["message"].as_str().unwrap().split(' ').collect();
        let has_seen = facts.iter().all(|fact| record.contains(fact));
        assert!(has_seen && unit["workload"]["raw_state"] == "active", "not {facts:?}: {unit}");
    }
}
