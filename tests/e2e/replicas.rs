//! Several servers on one PostgreSQL.

mod admission;
mod database;
mod fault_run;
mod feed;
mod watchers;

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tonic::Code;

use crate::support::sandbox::Sandbox;
use crate::support::{
    Gate, Postgres, Probes, Proxy, Rig, Server, assert_mentions, charmline, eventually,
    probe_bundle,
};

/// A sandbox with the instance `shop`, and a database with its key.
struct Fleet {
    sandbox: Sandbox,
    url: String,
    key_file: NamedTempFile,
}

impl Fleet {
    async fn new(postgres: &Postgres) -> Self {
        let key_file = NamedTempFile::new().unwrap();
        fs::write(&key_file, "01".repeat(32)).unwrap();
        Self { sandbox: Sandbox::start("3.6").await, url: postgres.new_database(), key_file }
    }

    /// Makes the replicas that start from now on reach the database through a proxy.
    async fn proxy(&mut self) -> Proxy {
        let address = self.url.split(['@', '/']).nth(3).unwrap().to_owned();
        let proxy = Proxy::to(&address).await;
        self.url = self.url.replace(&address, &proxy.address);
        proxy
    }

    fn store_flags(&self) -> [&str; 4] {
        ["--store", &self.url, "--store-key-file", self.key_file.path().to_str().unwrap()]
    }

    async fn replica(&self, flags: &[&str]) -> Server {
        let juju_data = ["--juju-data", self.sandbox.juju_data().to_str().unwrap()];
        Server::start(&[&self.store_flags()[..], &juju_data, flags].concat()).await
    }
}

async fn install_shop(server: &Server, units: u32) {
    let source =
        probe_bundle(&format!("applications: {{db: {{charm: ./probe, num_units: {units}}}}}"));
    server
        .succeed("Install", json!({"name": "shop", "source": source, "wait": {"settle": "0s"}}))
        .await;
}

async fn running(server: &Server, script: &str) -> String {
    let mut action = server.start("RunAction", Rig::script_request(script)).await;
    action.until("TASK_STATE_RUNNING").await;
    action.id
}

#[tokio::test]
async fn replicas_share_operations_locks_instances_and_artifacts() {
    let Some(postgres) = Postgres::shared() else { return };
    let fleet = Fleet::new(postgres).await;
    let (first, second) = tokio::join!(fleet.replica(&[]), fleet.replica(&[]));
    install_shop(&first, 1).await;

    let id = running(&first, "sleep 600").await;
    second.call("CancelOperation", json!({"id": id})).await;
    second.watch(&id, 0).await.end().await.failure(Code::Cancelled, "CANCELLED");

    let slow =
        json!({"name": "shop", "wait": {"settle": "600s"}, "options": {"request_id": "once"}});
    let upgrade = first.start("Upgrade", slow.clone()).await;
    assert_eq!(second.start("Upgrade", slow).await.id, upgrade.id);
    second
        .refusal("Uninstall", json!({"name": "shop"}))
        .await
        .is(Code::Aborted, "OPERATION_CONFLICT");
    let history = second.call("ListRevisions", json!({"name": "shop"})).await;
    second.call("GetArtifact", json!({"sha256": history["revisions"][0]["artifacts"][0]})).await;
    second.succeed("Uninstall", json!({"name": "shop", "force": true})).await;
    upgrade.end().await.failure(Code::Aborted, "SUPERSEDED");
    second
        .refusal("GetOperation", json!({"id": "a\0b"}))
        .await
        .is(Code::InvalidArgument, "INVALID_FIELD");
}

#[tokio::test]
async fn a_controller_registered_through_one_replica_is_known_to_the_other_at_once() {
    let Some(postgres) = Postgres::shared() else { return };
    let fleet = Fleet::new(postgres).await;
    let (first, second) = tokio::join!(fleet.replica(&[]), fleet.replica(&[]));
    let read = |name| {
        serde_yaml::from_slice::<Value>(&fs::read(fleet.sandbox.juju_data().join(name)).unwrap())
            .unwrap()["controllers"]["sandbox"]
            .take()
    };
    let (controller, account) = (read("controllers.yaml"), read("accounts.yaml"));
    let request = json!({
        "name": "east", "endpoints": controller["api-endpoints"], "ca_certificate": controller["ca-cert"],
        "user_password": {"user": account["user"], "password": account["password"]},
    });
    first.succeed("RegisterController", request).await;
    second.call("ListModels", json!({"controller": "east"})).await;
    second.succeed("RemoveController", json!({"name": "east"})).await;
    first
        .refusal("ListModels", json!({"controller": "east"}))
        .await
        .is(Code::NotFound, "CONTROLLER_NOT_FOUND");
}

#[tokio::test]
async fn a_dead_replicas_work_is_taken_over_once_its_lease_lapses_and_a_stopped_ones_at_once() {
    let Some(postgres) = Postgres::shared() else { return };
    let fleet = Fleet::new(postgres).await;
    let survivor = fleet.replica(&[]).await;
    install_shop(&survivor, 1).await;
    for (signal, lease) in [(Signal::KILL, "5s"), (Signal::TERM, "1h")] {
        let (mut doomed, gate) = (fleet.replica(&["--lease", lease]).await, Gate::new());
        let id = running(&doomed, &gate.pass()).await;
        doomed.stop(signal).await;
        gate.open();
        survivor.watch(&id, 0).await.end().await.success();
        assert_eq!(gate.arrivals(), 1);
    }
}

#[tokio::test]
async fn a_replica_that_was_paused_past_its_lease_writes_nothing_more() {
    let Some(postgres) = Postgres::shared() else { return };
    let (fleet, gate) = (Fleet::new(postgres).await, Gate::new());
    let (paused, other) = tokio::join!(fleet.replica(&["--lease", "2s"]), fleet.replica(&[]));
    install_shop(&other, 1).await;
    let mut action = paused
        .start("RunAction", Rig::script_request(&format!("{}; action-log once", gate.pass())))
        .await;
    action.until("TASK_STATE_RUNNING").await;
    paused.signal(Signal::STOP);
    gate.open();
    let seen_by_other = other.watch(&action.id, 0).await.end().await;
    paused.signal(Signal::CONT);
    let seen_by_paused = action.end().await;
    assert_eq!(
        (seen_by_paused.log(), &seen_by_paused.events),
        (vec!["once"], &seen_by_other.events)
    );
}

#[tokio::test]
async fn without_its_database_a_replica_refuses_new_work_and_keeps_the_old() {
    let Some(postgres) = Postgres::private() else { return };
    let (fleet, gate) = (Fleet::new(&postgres).await, Gate::new());
    let server = fleet.replica(&Probes::FLAGS).await;
    let probes = Probes::in_log(|| server.log()).await;
    install_shop(&server, 1).await;
    let id = running(&server, &gate.pass()).await;
    postgres.control("stop").await;
    gate.open();
    let refusal = server.refusal("RunAction", Rig::script_request(&gate.pass())).await;
    refusal.is(Code::Unavailable, "STORE_UNAVAILABLE");
    assert_eq!((probes.status("/livez").await, probes.status("/readyz").await), (200, 503));
    postgres.control("start").await;
    server.watch(&id, 0).await.end().await.success();
    assert_eq!(gate.arrivals(), 1);
}

#[tokio::test]
async fn a_key_is_rotated_one_replica_at_a_time_and_a_dump_restores() {
    let Some(postgres) = Postgres::shared() else { return };
    let mut fleet = Fleet::new(postgres).await;
    let (old, new) = ("01".repeat(32), "02".repeat(32));
    fs::write(&fleet.key_file, format!("{old}\n{new}")).unwrap();
    let mut behind = fleet.replica(&[]).await;
    install_shop(&behind, 1).await;

    fs::write(&fleet.key_file, &new).unwrap();
    let refused = charmline()
        .args(["serve", "--listen", "127.0.0.1:0"])
        .args(fleet.store_flags())
        .output()
        .await
        .unwrap();
    assert_mentions(&String::from_utf8_lossy(&refused.stderr), &["lacks a key"]);
    fs::write(&fleet.key_file, format!("{new}\n{old}")).unwrap();
    let ahead = fleet.replica(&[]).await;
    let id = running(&ahead, "sleep 1").await;
    behind.watch(&id, 0).await.end().await.success();
    assert!(!ahead.log().contains("no longer needed"));
    behind.stop(Signal::TERM).await;
    eventually("the old key to be retired", async || ahead.log().contains("no longer needed"))
        .await;

    let restored = postgres.new_database();
    let copy =
        r#"set -o pipefail; pg_dump --format=custom "$0" | pg_restore --no-owner --dbname="$1""#;
    assert!(
        Command::new("bash").args(["-c", copy, &fleet.url, &restored]).status().unwrap().success()
    );
    fleet.url = restored;
    fs::write(&fleet.key_file, &new).unwrap();
    let server = fleet.replica(&[]).await;
    server.watch(&id, 0).await.end().await.success();
    assert_eq!(server.call("GetInstanceStatus", json!({"name": "shop"})).await["ready"], true);
}
