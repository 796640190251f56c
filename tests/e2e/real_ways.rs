//! What real controllers do that a client would not expect, as the sandbox copies it.

mod charms;
mod errors;
mod lateness;
mod logins;
mod removals;

use serde_json::{Value, json};

use crate::support::{Rig, merged, witness};

const ONE_UNIT: &str = "applications: {db: {charm: ./witness, num_units: 1}}";

/// A request about `shop`'s `db`, with no settle period.
fn on_db(fields: Value) -> Value {
    merged(json!({"model": "shop", "application": "db", "wait": {"settle": "0s"}}), fields)
}

/// A request about the instance `shop`, with no settle period.
fn of_shop(source: Value) -> Value {
    json!({"name": "shop", "source": source, "wait": {"settle": "0s"}})
}

/// A rig whose instance `shop` runs the first edition of the witness charm.
async fn with_witness(series: &str, yaml: &str, metadata: &str) -> Rig {
    let rig = Rig::new(series).await;
    rig.succeed("Install", of_shop(witness::bundle(yaml, "1", metadata))).await;
    rig
}
