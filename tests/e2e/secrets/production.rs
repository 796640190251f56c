//! The secrets that only a server in production has: its database's password, its key and its callers' tokens.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;
use tonic::Code;

use super::trial::{MARK, mark};
use crate::configuration::Setup;
use crate::support::{Collector, Postgres, Probes, Server};

#[tokio::test]
async fn they_stay_out_of_the_log_traces_metrics_and_postgresql() {
    let Some(url) = Postgres::shared().map(Postgres::new_database) else { return };
    let (collector, key) = (Collector::start(), "5ec2e7".repeat(10) + "0000");
    let config = json!({
        "store": url.replace("charmline@", &format!("charmline:{}@", mark("database"))),
        "store_key_file": "key",
        "otlp_endpoint": collector.endpoint,
        "access": {"callers": [{"name": "app", "role": "admin", "token": mark("token")}]},
    });
    let setup = Setup::new(config.to_string()).with("key", key.clone());
    let environment = [("RUST_LOG", "trace"), ("CHARMLINE_CONFIG", &setup.file())];
    let mut server = Server::start_with(&environment, &Probes::FLAGS).await;
    let bearing =
        |token: &str| server.with_header("authorization", &format!("Bearer {}", mark(token)));

    let stranger = bearing("wrong").refusal("ListOperations", json!({})).await;
    stranger.is(Code::Unauthenticated, "UNAUTHENTICATED");
    let template = json!({
        "tosca_definitions_version": "tosca_simple_yaml_1_3",
        "topology_template": {"inputs": {"password": {"type": "secret"}}, "node_templates": {}},
    });
    let template = json!({"yaml": template.to_string(), "inputs": {"password": mark("input")}});
    let deployed = bearing("token")
        .start("DeployTopology", json!({"name": "app", "template": template}))
        .await
        .end()
        .await;
    deployed.success();

    let metrics = Probes::in_log(|| server.log()).await.metrics().await;
    server.stop(Signal::TERM).await;
    let dump =
        String::from_utf8(Command::new("pg_dump").arg(&url).output().unwrap().stdout).unwrap();
    assert!(dump.contains("DeployTopology") && collector.text().contains("DeployTopology"));
    let said = [
        format!("{stranger:?}"),
        json!(deployed.events).to_string(),
        metrics,
        server.log(),
        collector.text(),
        dump,
    ];
    for secret in [MARK, &hex::encode(MARK), &key] {
        assert_eq!(
            said.iter().flat_map(|text| text.lines()).find(|line| line.contains(secret)),
            None
        );
    }
}
