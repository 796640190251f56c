//! Waiting for a machine to start, and for machines to go.

use std::sync::Arc;

use juju::Model;
use juju::status::{Machine, Status};
use tokio::time::Instant;

use super::find;
use crate::engine::{Operation, Outage, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::CONTROLLER;
use crate::proto::{MachineStatus, Progress, progress};
use crate::readiness::WaitSettings;
use crate::views;
use crate::views::in_words;

/// Gives the machine as it was last seen.
pub async fn until_started(
    operation: &Operation,
    model: &Arc<Model>,
    id: &str,
    settings: &WaitSettings,
) -> Result<MachineStatus, Failure> {
    let mut failing_since = None;
    follow(operation, model, |status| {
        let machine = find(status, id)?;
        let is_over = settings.skip || machine.has_started() && machine.is_alive();
        failing_since = machine.fault().map(|_| failing_since.unwrap_or_else(Instant::now));
        let is_hopeless =
            failing_since.is_some_and(|since| since.elapsed() >= settings.error_grace);
        let failure = |why: &str| {
            Reason::MachineFailed.because(format!("machine {id} {why}")).with("machine", id)
        };
        let verdict = match machine.fault() {
            _ if is_over => Some(Ok(views::machine(id, machine))),
            _ if !machine.is_alive() => Some(Err(failure("is being removed"))),
            Some(fault) if is_hopeless => Some(Err(failure(&format!("cannot start: {fault}")))),
            _ => None,
        };
        Ok((vec![report(id, machine, !is_over)], verdict))
    })
    .await
}

pub async fn until_gone(
    operation: &Operation,
    model: &Arc<Model>,
    ids: &[String],
) -> Result<(), Failure> {
    follow(operation, model, |status| {
        let progress = ids.iter().map(|id| match status.machine(id) {
            Some(machine) => report(id, machine, true),
            None => {
                Progress { subject: subject(id), message: "gone".into(), ..Progress::default() }
            }
        });
        let all_gone = ids.iter().all(|id| status.machine(id).is_none());
        Ok((progress.collect(), all_gone.then_some(Ok(()))))
    })
    .await
}

/// What to report of one reading, and how the wait ends if it does.
type Judgement<T> = (Vec<Progress>, Option<Result<T, Failure>>);

async fn follow<T>(
    operation: &Operation,
    model: &Arc<Model>,
    mut judge: impl FnMut(&Status) -> Result<Judgement<T>, Failure>,
) -> Result<T, Failure> {
    let (mut snapshots, outage) = (model.snapshots(), Outage::of(operation, CONTROLLER));
    let mut said = Vec::new();
    loop {
        let Some(status) = outage.screen(snapshots.next().await).await? else { continue };
        let (progress, verdict) = judge(&status)?;
        if progress != said {
            operation.note_activity();
            operation.commit(Update::new().progress(progress.clone())).await;
            said = progress;
        }
        if let Some(verdict) = verdict {
            return verdict;
        }
    }
}

fn report(id: &str, machine: &Machine, pending: bool) -> Progress {
    let (agent, instance) = (&machine.agent_status, &machine.instance_status);
    let mut message = format!(
        "agent {}, instance {}",
        in_words(&agent.status, &agent.info),
        in_words(&instance.status, &instance.info)
    );
    if !machine.is_alive() {
        message += ", being removed";
    }
    let detail = Some(progress::Detail::Machine(views::machine(id, machine).into()));
    Progress { subject: subject(id), message, pending, detail }
}

fn subject(id: &str) -> String {
    format!("machine {id}")
}
