//! Queueing a command, which Juju runs as a task of a built-in action.

use serde_json::json;

use super::actions::{ACTION, Task};
use crate::wire::{Bulk, Method};
use crate::{Error, Model, Refusal};

const RUN: Method = ACTION.method("Run");

impl Model {
    /// On 2.9, a command on a machine waits for the one before it.
    pub async fn runs_commands_in_parallel(&self) -> Result<bool, Error> {
        Ok(self.link.session().await?.major() >= 3)
    }

    /// Like [`Self::enqueue`], for a shell script on units and machines.
    pub async fn enqueue_command(
        &self,
        receivers: &[String],
        script: &str,
    ) -> Result<Vec<Result<String, Refusal>>, Error> {
        let (units, machines): (Vec<_>, Vec<_>) =
            receivers.iter().partition(|name| !formats::names::is_machine(name));
        let mut params =
            json!({"commands": script, "units": units, "machines": machines, "timeout": 0});
        let session = self.link.session().await?;
        if session.major() >= 3 {
            // As with `juju exec`, the command does not wait for other units' hooks on its machine.
            params["parallel"] = true.into();
        }
        let reply: Bulk<Task> = session.call(RUN, &params).await?;
        let (mut tasks, mut refusal) = (Vec::new(), None);
        for answer in reply.items(RUN, receivers.len())? {
            match answer {
                Ok(task) => tasks.push(task),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        if let Some(refusal) = refusal.clone().filter(|_| tasks.is_empty()) {
            return Err(refusal.of(RUN.name));
        }
        // Juju answers in an order of its own.
        let id_on = |receiver: &String| {
            let task = tasks.iter().find(|task| task.receiver() == *receiver);
            task.map(|task| task.id().to_owned()).ok_or_else(|| refusal.clone().unwrap_or_default())
        };
        Ok(receivers.iter().map(id_on).collect())
    }
}
