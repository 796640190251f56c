//! RemoveController: forget a controller, and if forced, all that depends on it.

use formats::listing;
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use store::{Record, RecordKey};

use super::remains::removal_command;
use crate::caller;
use crate::engine::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::controllers::record;
use crate::inventory::controllers::record::{ENDPOINTS, REGISTRATIONS};
use crate::proto::{OperationState, Outcome, RemoveControllerResult, Word, outcome};
use crate::workflows::Context;

const FORGET: &str = "forget controller";

pub struct RemoveController;

#[derive(Serialize, Deserialize)]
pub struct RemoveRequest {
    pub name: String,
    pub force: bool,
}

struct Dependents {
    operations: Vec<String>,
    instances: Vec<(String, Vec<RecordKey>)>,
    /// Each cluster's record as it would be without the controller.
    clusters: Vec<Record>,
}

impl Workflow<Context> for RemoveController {
    const KIND: &'static str = "RemoveController";
    type Request = RemoveRequest;
    type Plan = RemoveRequest;

    fn claim(_: &Context, request: &RemoveRequest) -> Result<Claim, Failure> {
        record::claim(&request.name)
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: RemoveRequest,
    ) -> Result<Planned<Self::Plan>, Failure> {
        context.controllers.find(&request.name, "name")?.require_registered()?;
        dependents(context, id, &request).await?;
        Ok(request.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &RemoveRequest,
    ) -> Result<Outcome, Failure> {
        if let Some(cluster) = context.controllers.bootstrapped_on(&plan.name) {
            let warning = format!(
                "if the controller still runs on cluster {cluster}, nothing here can destroy it any \
                 more; clear it away with {}",
                removal_command(&plan.name)
            );
            operation.commit(Update::new().warn(warning)).await;
        }
        let (forgotten_instances, detached_clusters) = forget(context, operation, plan).await?;
        let name = plan.name.clone();
        let result = RemoveControllerResult { name, forgotten_instances, detached_clusters };
        Ok(outcome::Result::RemoveController(result).into())
    }
}

pub(super) fn has_forgotten(operation: &Operation) -> bool {
    operation.has_begun(FORGET)
}

/// Deletes the controller's records, and returns the names of its instances and of its clusters.
pub(super) async fn forget(
    context: &Context,
    operation: &Operation,
    plan: &RemoveRequest,
) -> Result<(Vec<String>, Vec<String>), Failure> {
    if let Step::Done(names) = operation.step(FORGET) {
        return Ok(names);
    }
    // An operation writes records as it ends, so the records count only once no operation is left.
    let Dependents { instances, clusters, .. } = loop {
        let dependents = dependents(context, operation.id(), plan).await?;
        if dependents.operations.is_empty() {
            break dependents;
        }
        cancel(context, operation, &dependents.operations).await?;
    };
    let names = (
        instances.iter().map(|(name, _)| name.clone()).collect(),
        clusters.iter().map(|record| record.key.name.clone()).collect(),
    );
    let own = [REGISTRATIONS, ENDPOINTS].map(|collection| record::key(collection, &plan.name));
    let update = clusters.into_iter().fold(Update::new().done(FORGET, &names), Update::put);
    let update =
        instances.into_iter().flat_map(|(_, keys)| keys).chain(own).fold(update, Update::delete);
    let forget = async {
        operation.commit(update).await;
        context.controllers.set(&plan.name, None);
    };
    operation.shield(forget).await;
    Ok(names)
}

async fn cancel(_: &Context, operation: &Operation, ids: &[String]) -> Result<(), Failure> {
    let headline = format!("cancelling the operations that use it: {}", listing(ids));
    operation.commit(Update::new().headline(headline)).await;
    for id in ids {
        operation.shield(operation.engine().cancel(id)).await?;
    }
    for id in ids {
        operation.engine().watch(id, 0).await?.events().count().await;
        operation.note_activity();
    }
    Ok(())
}

/// Finds what depends on the controller, and refuses if anything does, unless the removal is
/// forced.
async fn dependents(
    context: &Context,
    id: &str,
    request: &RemoveRequest,
) -> Result<Dependents, Failure> {
    let RemoveRequest { name, force } = request;
    let operations = operations_on(context, name, id).await?;
    let instances = context.instances.keys_on(name).await?;
    let clusters = context.clusters.detached_from(name, id).await?;
    let kinds: [(_, Vec<&String>); 3] = [
        ("instances", instances.iter().map(|(name, _)| name).collect()),
        ("clusters", clusters.iter().map(|record| &record.key.name).collect()),
        ("running operations", operations.iter().collect()),
    ];
    let needs: Vec<String> = (kinds.into_iter().filter(|(_, names)| !names.is_empty()))
        .map(|(kind, names)| format!("{kind} ({})", listing(names)))
        .collect();
    if *force || needs.is_empty() {
        return Ok(Dependents { operations, instances, clusters });
    }
    let remedy = match context.controllers.bootstrapped_on(name) {
        Some(_) => "destroy it instead",
        None => "remove those first",
    };
    Err(Reason::ControllerInUse.because(format!(
        "controller {name} still has {}; {remedy}, or set `force` if it is gone for good",
        needs.join(" and ")
    )))
}

pub(super) async fn operations_on(
    context: &Context,
    controller: &str,
    except: &str,
) -> Result<Vec<String>, Failure> {
    let running =
        store::OperationFilter { state: OperationState::Running.word(), ..Default::default() };
    let rows = context.store.operations(&running, None, u32::MAX).await?;
    // Match by scope and not by lock, as waits and actions take no locks.
    let users = rows.into_iter().filter(|row| caller::has_controller(&row.scope, controller));
    Ok(users.map(|row| row.id).filter(|id| id != except).collect())
}
