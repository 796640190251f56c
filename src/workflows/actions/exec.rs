//! Exec: a command is queued and followed like an action, so only its planning is here.

use std::sync::Arc;

use formats::{listing, names};
use juju::{Entity, Model};
use serde_json::Map;
use tools::ssh::quote;

use super::{Plan, RunAction, stop};
use crate::engine::{Claim, Interruption, Operation, Planned, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::{
    NamedModel, find_unit, require_application, require_container, require_machine,
};
use crate::proto::Outcome;
use crate::workflows::Context;

/// Juju refuses a script that has one of these anywhere, since running one there would deadlock.
const OWN_TOOLS: [&str; 2] = ["juju-exec", "juju-run"];

pub struct Exec;

pub struct ExecRequest {
    pub model: NamedModel,
    /// Units, leaders, applications and machines.
    pub targets: Vec<String>,
    /// Empty if there is a script.
    pub arguments: Vec<String>,
    pub script: String,
    pub container: Option<String>,
}

impl Workflow<Context> for Exec {
    const KIND: &'static str = "Exec";
    type Request = ExecRequest;
    type Plan = Plan;

    /// The target leaves out the command, which may hold a password.
    fn claim(_: &Context, request: &ExecRequest) -> Result<Claim, Failure> {
        Ok(request.model.claim(&listing(&request.targets)))
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: ExecRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let script = script(&request, id)?;
        let read = |model| receivers(model, &request);
        let (place, units) = request.model.find_and_read(&context.controllers, read).await?;
        Ok(Planned::from(Plan {
            controller: place.controller,
            model_uuid: place.uuid,
            application: String::new(),
            action: "the command".to_owned(),
            parameters: Map::new(),
            units,
            command: Some(script),
        }))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        RunAction::run(context, operation, plan).await
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        RunAction::interrupted(context, operation, plan, why, failure).await
    }
}

/// The targets, with each application's units in its place. It refuses one that does not exist.
async fn receivers(model: Arc<Model>, request: &ExecRequest) -> Result<Vec<String>, Failure> {
    // The status is slow to read, and needed only to list units or to say what is missing.
    let singles = Option::<Vec<_>>::from_iter(request.targets.iter().map(|it| single(it)));
    if let Some(singles) = singles.filter(|_| request.container.is_none())
        && model.has_all(&singles).await?
    {
        return Ok(request.targets.clone());
    }
    let (status, mut units) = (model.status().await?, Vec::new());
    for target in &request.targets {
        let application = names::unit_order(target).0;
        let found = if names::is_machine(target) {
            require_machine(&status, target).map(|()| vec![target.as_str()])
        } else if names::led_by(target).is_some() {
            require_application(&status, application).map(|()| vec![target.as_str()])
        } else if target != application {
            find_unit(&status, target).map(|(name, _)| vec![name])
        } else {
            let all = Vec::from_iter(status.units_of(target).into_iter().map(|(name, _)| name));
            let none = || Reason::UnitNotFound.because(format!("{target} has no units"));
            require_application(&status, target)
                .and(Some(all).filter(|it| !it.is_empty()).ok_or_else(none))
        };
        units.extend(found.map_err(|it| it.in_field("targets"))?.into_iter().map(str::to_owned));
        if let Some(container) = &request.container {
            require_container(&model, &status, application, container).await?;
        }
    }
    Ok(units)
}

/// What must exist for a target that means one receiver.
fn single(target: &str) -> Option<Entity<'_>> {
    match names::led_by(target) {
        _ if names::is_machine(target) => Some(Entity::Machine(target)),
        Some(application) => Some(Entity::Application(application)),
        None => target.contains('/').then_some(Entity::Unit(target)),
    }
}

/// The mark in the command's environment tells its task and its processes from all others.
fn script(
    ExecRequest { arguments, script, container, .. }: &ExecRequest,
    id: &str,
) -> Result<String, Failure> {
    let (field, program) =
        arguments.first().map_or(("script", script), |first| ("arguments", first));
    if let Some(tool) = OWN_TOOLS.iter().find(|tool| program.contains(**tool)) {
        return Err(Failure::invalid_field(field, format!("Juju refuses to run {tool} from here")));
    }
    let shell = if container.is_some() { "sh" } else { "bash" };
    let arguments = if arguments.is_empty() {
        &[shell, "-c", script].map(str::to_owned)[..]
    } else {
        arguments
    };
    // Two quoted halves make the same word, so that an argument may mention those tools.
    let words = arguments.iter().map(|word| quote(word).replace("juju-", "juju''-"));
    let (mark, command) = (stop::mark(id), Vec::from_iter(words).join(" "));
    Ok(match container {
        None => format!("{mark} exec -- {command}"),
        Some(name) => {
            let socket = quote(&format!("/charm/containers/{name}/pebble.socket"));
            format!(
                "{mark} PEBBLE_SOCKET={socket} exec /charm/bin/pebble exec -- {command} </dev/null"
            )
        }
    })
}
