//! Tells when removals have finished, since Juju's calls only start them.

use formats::listing;
use juju::status::Status;

use crate::inventory::workloads::{Action, Change};
use crate::views::in_words;

pub fn must_be_seen(change: &Change) -> bool {
    use Action::{Remove, RemoveMachine, RemoveUnits, Scale, StopConsuming, Unrelate, Withdraw};
    match change.action {
        Scale { from, to } => to < from,
        Remove
        | RemoveUnits(_)
        | RemoveMachine { .. }
        | Unrelate { .. }
        | Withdraw
        | StopConsuming => true,
        _ => false,
    }
}

/// Succeeds once the stage's removals have finished. The error says what is still awaited.
pub fn are_over(stage: &[Change], status: &Status) -> Result<(), String> {
    let remaining: Vec<String> =
        stage.iter().filter_map(|change| remains(change, status)).collect();
    if remaining.is_empty() {
        return Ok(());
    }
    let units = status.applications.keys().flat_map(|name| status.units_of(name));
    // Quote only error messages, which Juju writes. A charm's message might quote its config.
    let failing: Vec<String> = units
        .filter(|(_, unit)| unit.workload_status.status == "error")
        .map(|(name, unit)| format!("{name} in {}", in_words("error", &unit.workload_status.info)))
        .collect();
    let awaited = format!("{} to go", listing(remaining));
    Err(if failing.is_empty() { awaited } else { format!("{awaited}, with {}", listing(failing)) })
}

fn remains(Change { subject, action }: &Change, status: &Status) -> Option<String> {
    let (remains, what) = match action {
        Action::Remove => (status.applications.contains_key(subject), subject.clone()),
        Action::RemoveUnits(units) => {
            let all = status.units_of(subject).into_iter().map(|(name, _)| name);
            let left: Vec<_> = all.filter(|name| units.iter().any(|unit| unit == name)).collect();
            (!left.is_empty(), listing(left))
        }
        Action::Scale { from, to } => (
            to < from && status.units_of(subject).len() > *to as usize,
            format!("units of {subject}"),
        ),
        // A machine that is still alive was in use and was left alone, so it is not awaited.
        Action::RemoveMachine { id } => {
            (status.machine(id).is_some_and(|machine| !machine.is_alive()), format!("machine {id}"))
        }
        Action::Unrelate { id, .. } => (
            status.relations.iter().any(|relation| relation.id == *id),
            format!("relation {subject}"),
        ),
        Action::Withdraw => (status.offers.contains_key(subject), format!("offer {subject}")),
        Action::StopConsuming => {
            (status.remote_applications.contains_key(subject), format!("consumed offer {subject}"))
        }
        _ => return None,
    };
    remains.then_some(what)
}
