//! Queueing actions, which 4.0 rewrote. 3.6 judges each action alone, before it queues it. 4.0
//! judges the request as a whole, and leaves the parameters to the unit, which fails the task.

use formats::names;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Call, action, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{ActionSpec, State};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Actions {
    actions: Vec<Action>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Action {
    /// A unit's tag, or `application/leader`.
    receiver: String,
    name: String,
    parameters: Map<String, Value>,
}

pub fn operation(call: &Call) -> Result<Value> {
    let Actions { actions } = call.params()?;
    call.model.update(|state| match call.series() {
        Series::V2_9 | Series::V3_6 => Ok(each_alone(state, &actions, call.series())),
        Series::V4_0 => as_a_whole(state, &actions),
    })
}

fn each_alone(state: &mut State, actions: &[Action], series: Series) -> Value {
    let name = match actions {
        [first, rest @ ..] if rest.iter().all(|other| other.name == first.name) => &first.name,
        _ => "multiple actions",
    };
    let receivers: Vec<&str> = actions.iter().map(|action| action.receiver.as_str()).collect();
    let operation = state.tasks.add_operation(format!("{name} run on {}", receivers.join(",")));

    let outcomes = actions.iter().map(|action| {
        let unit = receiving_unit(state, &action.receiver)?;
        let parameters = spec(state, &unit, &action.name)?.complete(&action.parameters)?;
        Ok(action::describe(
            state.tasks.enqueue(operation, &unit, &action.name, parameters)?,
            series,
        ))
    });
    let outcomes = outcomes.collect();
    conclude(state, operation, outcomes)
}

fn as_a_whole(state: &mut State, actions: &[Action]) -> Result<Value> {
    let first = actions.first().ok_or_else(|| Error::new("no actions specified"))?;
    if actions
        .iter()
        .any(|action| action.name != first.name || action.parameters != first.parameters)
    {
        return Err(Error::new("actions must all have the same name and parameters"));
    }
    let mut applications =
        actions.iter().filter_map(|action| receiving_application(&action.receiver));
    if applications.next().is_some_and(|first| applications.any(|other| other != first)) {
        return Err(Error::new("actions must be run on units from the same application"));
    }
    let units: Vec<_> =
        actions.iter().map(|action| receiving_unit(state, &action.receiver)).collect();
    let Some(sample) = units.iter().flatten().next() else {
        if units.iter().any(|unit| unit.as_ref().is_err_and(|error| error.code == "not found")) {
            return Err(Error::new(format!("no valid unit found for the action {}", first.name)));
        }
        let errors = units.into_iter().map(|unit| wire::item(unit.map(Value::from)));
        return Ok(json!({"operation": "", "actions": Value::from_iter(errors)}));
    };
    let (parameters, objection) = match spec(state, sample, &first.name)
        .map_err(|error| Error::coded("not found", error.message))?
        .complete(&first.parameters)
    {
        Ok(parameters) => (parameters, None),
        Err(error) => {
            (json!(first.parameters), Some(format!("cannot run {:?} action: {error}", first.name)))
        }
    };

    let operation = state.tasks.add_operation(format!("action {}", first.name));
    let outcomes = units.into_iter().map(|unit| {
        let task = state.tasks.enqueue(operation, &unit?, &first.name, parameters.clone())?;
        task.objection.clone_from(&objection);
        // The reply does not repeat the action.
        let mut described = action::describe(task, Series::V4_0);
        let [tag, receiver] = ["tag", "receiver"].map(|key| described["action"][key].take());
        described["action"] =
            json!({"tag": tag, "receiver": receiver, "name": "", "parallel": false});
        Ok(described)
    });
    let outcomes = outcomes.collect();
    Ok(conclude(state, operation, outcomes))
}

pub fn conclude(state: &mut State, operation: u64, outcomes: Vec<Result<Value>>) -> Value {
    let errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    let errors: Vec<&str> = errors.map(|error| error.message.as_str()).collect();
    if let Some(operation) =
        state.tasks.operations.get_mut(&operation).filter(|_| !errors.is_empty())
    {
        operation.failure = Some(format!("error(s) enqueueing action(s): {}", errors.join(", ")));
    }
    let actions: Value = outcomes.into_iter().map(wire::item).collect();
    json!({"operation": format!("operation-{operation}"), "actions": actions})
}

fn receiving_application(receiver: &str) -> Option<String> {
    match receiver.strip_suffix("/leader") {
        Some(application) => Some(application.to_owned()),
        None => names::application_of(&wire::untag_unit(receiver).ok()?).ok().map(str::to_owned),
    }
}

fn receiving_unit(state: &State, receiver: &str) -> Result<String> {
    let Some(application) = receiver.strip_suffix("/leader") else {
        return Ok(state.unit(&wire::untag_unit(receiver)?)?.name.clone());
    };
    let leader = state.applications.get(application).and_then(|found| found.leader.clone());
    leader.ok_or_else(|| Error::new(format!("could not determine leader for {application:?}")))
}

fn spec<'a>(state: &'a State, unit: &str, action: &str) -> Result<&'a ActionSpec> {
    let application = &state.unit(unit)?.application;
    let charm = state.charm_of(unit).filter(|_| !state.is_downloading(application));
    let Some(charm) = charm.filter(|charm| !charm.actions.is_empty()) else {
        let url = &state.application(application)?.origin.url;
        return Err(Error::new(format!("no actions defined on charm {url:?}")));
    };
    let spec = charm.actions.get(action);
    spec.ok_or_else(|| Error::new(format!("action {action:?} not defined on unit {unit:?}")))
}
