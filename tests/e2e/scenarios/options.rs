//! Options reach a unit as Juju's own command line would send them.

use serde_json::{Value, json};

use super::Stage;
use crate::support::{assert_mentions, probe_bundle};

scenarios!(a_bundles_options_reach_the_unit_as_juju_reads_them);

async fn a_bundles_options_reach_the_unit_as_juju_reads_them(stage: &Stage) {
    let options = "{trust: true, fail-in: 4821e07, failures: 1, failures: 1_000_001}";
    let bundle =
        format!("applications: {{db: {{charm: ./probe, num_units: 1, options: {options}}}}}");
    let model =
        stage.instance_of("options", json!({"source": probe_bundle(&bundle), "trust": true})).await;
    let script = json!({"script": "config-get --format=json"});
    let request =
        json!({"model": model, "application": "db", "action": "run", "parameters": script});
    let ended = stage.start("RunAction", request).await.end().await;
    let seen: Value = serde_json::from_str(ended.task()["stdout"].as_str().unwrap()).unwrap();
    assert_eq!(seen, json!({"fail-in": "4821e07", "failures": 1_000_001}));

    let config =
        stage.call("GetApplicationConfig", json!({"model": model, "application": "db"})).await;
    assert_eq!(config["trust"], true);
    assert_mentions(&config.to_string(), &["\"4821e07\""]);
}
