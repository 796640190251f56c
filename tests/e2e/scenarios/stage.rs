//! A server with a controller behind it, and the throwaway things that a scenario makes there.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::path::PathBuf;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::controllers::registration;
use crate::support::sandbox::Sandbox;
use crate::support::{Events, Server, merged, probe_bundle};

pub struct Stage {
    server: Server,
    /// The controller's client store.
    pub juju_data: PathBuf,
    /// Calls that remove what the scenario made, in the order in which it was made.
    clean_ups: Mutex<Vec<(&'static str, Value)>>,
    _sandbox: Option<Sandbox>,
}

impl Stage {
    pub async fn on_sandbox(series: &str) -> Self {
        let sandbox = Sandbox::start(series).await;
        Self::new(sandbox.juju_data().to_owned(), Some(sandbox)).await
    }

    pub async fn live() -> Self {
        let store = std::env::var_os("CHARMLINE_LIVE_JUJU_DATA");
        Self::new(store.expect("CHARMLINE_LIVE_JUJU_DATA must name a client store").into(), None)
            .await
    }

    /// A model on a cloud that was added later inherits none of the rig's URLs. So the controller
    /// is registered, which lets it give them to every model.
    pub async fn live_with_rigs_urls() -> Self {
        let Self { juju_data, .. } = Self::live().await;
        let config =
            std::fs::read(std::env::var_os("CHARMLINE_RIG_MODEL_CONFIG").unwrap()).unwrap();
        let config = json!({"model_config": serde_json::from_slice::<Value>(&config).unwrap()});
        let server = Server::start(&[]).await;
        server.succeed("RegisterController", merged(registration(&juju_data, "rig"), config)).await;
        Self { server, juju_data, clean_ups: Mutex::default(), _sandbox: None }
    }

    async fn new(juju_data: PathBuf, sandbox: Option<Sandbox>) -> Self {
        let live_port = std::env::var("CHARMLINE_LIVE_SSH_PORT").unwrap_or("22".to_owned());
        let ssh_port = sandbox.as_ref().map_or(&live_port, |sandbox| &sandbox.ssh_port);
        let server =
            Server::start(&["--juju-data", juju_data.to_str().unwrap(), "--ssh-port", ssh_port])
                .await;
        Self { server, juju_data, clean_ups: Mutex::default(), _sandbox: sandbox }
    }

    /// Cleans up even if the scenario fails, since a real controller keeps what is left on it.
    pub async fn perform(self, scenario: impl AsyncFnOnce(&Self)) {
        let outcome = AssertUnwindSafe(scenario(&self)).catch_unwind().await;
        let clean_ups = std::mem::take(&mut *self.clean_ups.lock());
        for (rpc, request) in clean_ups.into_iter().rev() {
            // A refusal means that the scenario removed it already, or never made it.
            if let Ok(response) = self.open(rpc, vec![request]).await
                && response.metadata().contains_key("charmline-operation-id")
            {
                Events::new(response, 0).drain().await;
            }
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }

    /// A name that nothing on the controller has.
    pub fn unique(&self, stem: &str) -> String {
        format!("charmline-{stem}-x{:.8}", uuid::Uuid::new_v4().simple().to_string())
    }

    pub fn at_the_end(&self, rpc: &'static str, request: Value) {
        self.clean_ups.lock().push((rpc, request));
    }

    /// The name for a model that is destroyed at the end, if it exists by then.
    pub fn model_name(&self, stem: &str) -> String {
        let name = self.unique(stem);
        self.at_the_end(
            "DestroyModel",
            json!({"model": name, "force": true, "destroy_storage": true}),
        );
        name
    }

    /// A model with this bundle in it, ready. The bundle may use `./probe`.
    pub async fn model_with(&self, bundle: &str) -> String {
        self.instance_of("test", json!({"source": probe_bundle(bundle)})).await
    }

    /// Installs an instance that is removed at the end, with no settle period.
    pub async fn instance_of(&self, stem: &str, request: Value) -> String {
        let name = self.unique(stem);
        self.at_the_end("Uninstall", json!({"name": name, "force": true, "destroy_storage": true}));
        let request = merged(json!({"name": name, "wait": {"settle": "0s"}}), request);
        self.succeed("Install", request).await;
        name
    }

    /// 2, 3 or 4.
    pub async fn major_version(&self, model: &str) -> u32 {
        let status = self.status_of(model).await;
        status["juju_version"].as_str().unwrap().split('.').next().unwrap().parse().unwrap()
    }

    /// An application's units, oldest first. On machines their names cannot be foretold, as Juju
    /// skips numbers when it has to repeat a transaction.
    pub async fn units<const COUNT: usize>(
        &self,
        model: &str,
        application: &str,
    ) -> [String; COUNT] {
        let status = self.status_of(model).await;
        let mut applications = status["applications"].as_array().unwrap().iter();
        let units = &applications.find(|it| it["name"] == application).unwrap()["units"];
        let names = units.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().into());
        names.collect::<Vec<_>>().try_into().unwrap()
    }

    async fn status_of(&self, model: &str) -> Value {
        self.call("GetModelStatus", json!({"model": model})).await["status"].take()
    }
}

impl Deref for Stage {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
