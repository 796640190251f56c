//! One run of a hook, an action or a command, as its program and its tools see it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::process::Command;
use uuid::Uuid;

use super::Host;
use super::hooks::{Hook, RelationEvent};
use super::process::{self, Finished};
use super::snapshot::Link;
use super::writes::Writes;
use crate::model::Model;

pub struct Context {
    pub model: Arc<Model>,
    pub unit: String,
    pub folder: PathBuf,
    pub cause: Cause,
    pub links: BTreeMap<u32, Link>,
    pub report: Mutex<Report>,
}

pub enum Cause {
    Hook(Hook),
    Action { task: u64, name: String, parameters: Value },
    Command(String),
}

/// What the tools have said about this run.
#[derive(Default)]
pub struct Report {
    pub set_status: bool,
    pub results: Map<String, Value>,
    pub result_bytes: usize,
    pub failure: Option<String>,
    pub writes: Writes,
}

impl Context {
    /// Returns `None` if the charm has no program for this cause.
    pub async fn run(
        self: &Arc<Self>,
        host: &Host,
        abort: impl Future<Output = ()>,
    ) -> io::Result<Option<Finished>> {
        let charm = self.folder.join("charm");
        let (command, dispatch_path) = match &self.cause {
            Cause::Hook(hook) => self.dispatch(format!("hooks/{}", hook.name())).await?,
            Cause::Action { name, .. } => self.dispatch(format!("actions/{name}")).await?,
            Cause::Command(script) => {
                tokio::fs::create_dir_all(&charm).await?;
                tokio::fs::create_dir_all(self.folder.join("tmp")).await?;
                (Some(host.machine_command(script)), String::new())
            }
        };
        let Some(mut command) = command else { return Ok(None) };
        let id = Uuid::new_v4().to_string();
        command
            .current_dir(&charm)
            .env_clear()
            .env("PATH", &host.search_path)
            .env("TMPDIR", self.folder.join("tmp"))
            .env("CHARM_DIR", &charm)
            .env("JUJU_CHARM_DIR", &charm)
            .env("JUJU_DISPATCH_PATH", dispatch_path)
            .env("JUJU_CONTEXT_ID", &id)
            .env("JUJU_AGENT_SOCKET_ADDRESS", host.tool_socket())
            .envs(self.unit_variables())
            .envs(self.cause_variables());

        host.contexts.lock().insert(id.clone(), Arc::downgrade(self));
        let finished = process::run(command, abort).await;
        host.contexts.lock().remove(&id);
        finished.map(Some)
    }

    /// The charm's program for a hook or an action, if it has one.
    async fn dispatch(&self, path: String) -> io::Result<(Option<Command>, String)> {
        let charm = self.folder.join("charm");
        let program = match tokio::fs::metadata(charm.join("dispatch")).await {
            Err(error) if error.kind() == ErrorKind::NotFound => charm.join(&path),
            _ => charm.join("dispatch"),
        };
        Ok((tokio::fs::try_exists(&program).await?.then(|| Command::new(program)), path))
    }

    fn unit_variables(&self) -> Vec<(&'static str, String)> {
        let state = self.model.read();
        let unit = state.units.get(&self.unit);
        let machine = unit.and_then(|unit| unit.machine).map(|id| id.to_string());
        let principal = unit.and_then(|unit| unit.principal.clone());
        vec![
            ("LANG", "C.UTF-8".to_owned()),
            ("DEBIAN_FRONTEND", "noninteractive".to_owned()),
            ("JUJU_AGENT_SOCKET_NETWORK", "unix".to_owned()),
            ("JUJU_AVAILABILITY_ZONE", String::new()),
            ("JUJU_MACHINE_ID", machine.unwrap_or_default()),
            ("JUJU_MODEL_NAME", self.model.name.clone()),
            ("JUJU_MODEL_UUID", self.model.uuid.clone()),
            ("JUJU_PRINCIPAL_UNIT", principal.unwrap_or_default()),
            ("JUJU_UNIT_NAME", self.unit.clone()),
            ("JUJU_VERSION", self.model.series.version().to_owned()),
        ]
    }

    fn cause_variables(&self) -> Vec<(&'static str, String)> {
        let hook = match &self.cause {
            // Metrics are collected by another worker, which does not name the hook.
            Cause::Hook(Hook::CollectMetrics) | Cause::Command(_) => return Vec::new(),
            Cause::Hook(hook) => hook,
            Cause::Action { task, name, .. } => {
                return vec![
                    ("JUJU_HOOK_NAME", String::new()),
                    ("JUJU_ACTION_NAME", name.clone()),
                    ("JUJU_ACTION_UUID", task.to_string()),
                    ("JUJU_ACTION_TAG", format!("action-{task}")),
                ];
            }
        };
        let mut variables = vec![("JUJU_HOOK_NAME", hook.name())];
        if let Hook::Storage { id, .. } = hook {
            variables.push(("JUJU_STORAGE_ID", id.clone()));
        }
        if let Hook::SecretChanged { uri, .. } = hook {
            let state = self.model.read();
            let consumer = state.secrets.get(uri).ok().and_then(|it| it.consumers.get(&self.unit));
            let label = consumer.map(|it| it.label.clone()).unwrap_or_default();
            variables.extend([("JUJU_SECRET_ID", uri.clone()), ("JUJU_SECRET_LABEL", label)]);
        }
        if let Hook::Relation { id, link, event } = hook {
            variables.extend([
                ("JUJU_RELATION", link.endpoint.clone()),
                ("JUJU_RELATION_ID", format!("{}:{id}", link.endpoint)),
                ("JUJU_REMOTE_APP", link.far_application.clone()),
                ("JUJU_REMOTE_UNIT", event.far_unit().unwrap_or_default().to_owned()),
            ]);
            if let RelationEvent::Departed(far_unit) = event {
                let stays = self.model.read().unit(&self.unit).is_ok_and(|unit| unit.is_alive());
                let departing = if stays { far_unit } else { &self.unit };
                variables.push(("JUJU_DEPARTING_UNIT", departing.clone()));
            }
        }
        variables
    }
}
