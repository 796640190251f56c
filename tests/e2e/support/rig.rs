//! A server and a sandbox, and the requests that most tests make of them.

use std::ops::Deref;

use serde_json::{Value, json};

use super::events::Ended;
use super::sandbox::Sandbox;
use super::{Events, Server, merged, probe_bundle};

pub struct Rig {
    pub server: Server,
    pub sandbox: Sandbox,
}

impl Rig {
    pub async fn new(series: &str) -> Self {
        Self::with_flags(series, &[]).await
    }

    pub async fn with_flags(series: &str, flags: &[&str]) -> Self {
        let sandbox = Sandbox::start(series).await;
        let juju_data = ["--juju-data", sandbox.juju_data().to_str().unwrap()];
        Self { server: Server::start(&[&juju_data, flags].concat()).await, sandbox }
    }

    /// A rig with the instance `shop`, whose application `db` has two units of the probe charm.
    pub async fn with_shop(series: &str) -> Self {
        let rig = Self::new(series).await;
        rig.install_shop().await;
        rig
    }

    pub async fn install_shop(&self) {
        self.install("shop", "applications: {db: {charm: ./probe, num_units: 2}}", json!({}))
            .await
            .end()
            .await
            .success();
    }

    /// Starts an install with no settle period. The bundle may use `./probe`.
    pub async fn install(&self, name: &str, bundle: &str, changes: Value) -> Events {
        let request =
            json!({"name": name, "source": probe_bundle(bundle), "wait": {"settle": "0s"}});
        self.start("Install", merged(request, changes)).await
    }

    /// Starts a shell script as an action on `shop`'s `db`.
    pub async fn script(&self, script: &str, changes: Value) -> Events {
        self.start("RunAction", merged(Self::script_request(script), changes)).await
    }

    pub fn script_request(script: &str) -> Value {
        json!({"model": "shop", "application": "db", "action": "run", "parameters": {"script": script}})
    }

    pub async fn status(&self, name: &str) -> Value {
        self.call("GetInstanceStatus", json!({"name": name})).await
    }

    /// Sends the sandbox one of the commands in `docs/developing/sandbox.md`.
    pub async fn fault(&self, command: &str, arguments: Value) -> Value {
        self.sandbox.control(merged(json!({"command": command}), arguments)).await
    }

    /// Runs an operation, and kills the server once Juju has acted on `method` but not answered.
    pub async fn crash_during(&mut self, method: &str, rpc: &str, request: Value) -> Ended {
        self.fault("hold", json!({"request": method})).await;
        let id = self.start(rpc, request).await.id;
        self.fault("await-held", json!({})).await;
        self.server.crash_and_restart().await;
        self.fault("release", json!({})).await;
        self.watch(&id, 0).await.end().await
    }

    /// The parameters of each call of a method, such as `Action.EnqueueOperation`.
    pub fn sent(&self, method: &str) -> Vec<Value> {
        self.sandbox.calls(method).iter().map(|call| call["request"]["params"].clone()).collect()
    }
}

impl Deref for Rig {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
