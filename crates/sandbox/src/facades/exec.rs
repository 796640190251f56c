//! Queueing a command on units and machines.

use std::collections::BTreeSet;

use formats::names;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, action, enqueue, wire};
use crate::Series;
use crate::agent::run_on_machine;
use crate::error::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Run {
    commands: String,
    timeout: u64,
    applications: Vec<String>,
    units: Vec<String>,
    machines: Vec<String>,
}

/// The answer has the units in order of name, and then the machines.
pub fn run(call: &Call) -> Result<Value> {
    let Run { commands, timeout, applications, units, machines } = call.params()?;
    if commands.contains("juju-exec") || commands.contains("juju-run") {
        return Err(Error::coded(
            "not supported",
            format!("cannot use {commands:?} as an action command"),
        ));
    }
    let name = if call.series() == Series::V2_9 { "juju-run" } else { "juju-exec" };
    let parameters = json!({"command": commands, "timeout": timeout, "workload-context": false});
    call.model.update(|state| {
        let mut receivers = BTreeSet::new();
        for application in &applications {
            state.application(application)?;
            receivers.extend(state.units_of(application).map(|unit| unit.name.clone()));
        }
        for unit in units {
            let leader =
                names::led_by(&unit).and_then(|it| state.applications.get(it)?.leader.clone());
            receivers.insert(leader.unwrap_or(unit));
        }
        let operation = state.tasks.add_operation(format!("{name} run"));
        let queue = |receiver: String| {
            let is_machine = names::is_machine(&receiver);
            match is_machine {
                true => state
                    .machine(wire::untag_machine(&format!(
                        "machine-{}",
                        receiver.replace('/', "-")
                    ))?)
                    .map(drop)?,
                false => state.unit(&receiver).map(drop)?,
            }
            let task = state.tasks.enqueue(operation, &receiver, name, parameters.clone())?;
            if is_machine {
                let (host, model, id) =
                    (call.controller().host.clone(), call.model.clone(), task.id);
                call.controller().host.spawn(async move {
                    model.removed.run_until_cancelled(run_on_machine(&host, &model, id)).await
                });
            }
            Ok(action::describe(task, call.series()))
        };
        let outcomes = receivers.into_iter().chain(machines).map(queue).collect();
        Ok(enqueue::conclude(state, operation, outcomes))
    })
}
