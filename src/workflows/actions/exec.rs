//! Exec: a command is queued and followed like an action, so only its planning is here.

use formats::{listing, names};
use serde_json::Map;
use tools::ssh::quote;

use super::{Plan, RunAction};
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
        let script = script(&request)?;
        let place = request.model.find(&context.controllers).await?;
        let model = place.open(&context.controllers)?;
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
            units
                .extend(found.map_err(|it| it.in_field("targets"))?.into_iter().map(str::to_owned));
            if let Some(container) = &request.container {
                require_container(&model, &status, application, container).await?;
            }
        }
        Ok(Planned::from(Plan {
            controller: place.controller,
            model_uuid: place.uuid,
            application: String::new(),
            action: "the command".to_owned(),
            parameters: Map::new(),
            units,
            // The id finds the task if Juju's answer is lost. It also keeps Juju 4 from storing a
            // script such as `true` as a boolean.
            command: Some(format!("{script}\n# charmline operation {id}")),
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

fn script(
    ExecRequest { arguments, script, container, .. }: &ExecRequest,
) -> Result<String, Failure> {
    let (field, program) =
        arguments.first().map_or(("script", script), |first| ("arguments", first));
    if let Some(tool) = OWN_TOOLS.iter().find(|tool| program.contains(**tool)) {
        return Err(Failure::invalid_field(field, format!("Juju refuses to run {tool} from here")));
    }
    let arguments = match &arguments[..] {
        [] if container.is_none() => return Ok(script.clone()),
        [] => &["sh".to_owned(), "-c".to_owned(), script.clone()],
        arguments => arguments,
    };
    // Two quoted halves make the same word, so that an argument may mention those tools.
    let words = arguments.iter().map(|word| quote(word).replace("juju-", "juju''-"));
    let command = Vec::from_iter(words).join(" ");
    Ok(match container {
        None => command,
        Some(name) => {
            let socket = quote(&format!("/charm/containers/{name}/pebble.socket"));
            format!("PEBBLE_SOCKET={socket} /charm/bin/pebble exec -- {command} </dev/null")
        }
    })
}
