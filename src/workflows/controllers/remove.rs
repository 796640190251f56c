//! RemoveController: forget a controller, and if forced, all that depends on it.

use std::sync::Arc;

use formats::listing;
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use store::{Record, RecordKey};

use super::Controllers;
use super::record::{self, ENDPOINTS, REGISTRATIONS};
use super::remains::removal_command;
use crate::caller;
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Engine, Operation, Planned, Step, Update, Workflow};
use crate::proto::{OperationState, Outcome, RemoveControllerResult, Word, outcome};
use crate::workflows::clusters::Clusters;
use crate::workflows::instances::Instances;

const FORGET: &str = "forget controller";

pub struct RemoveController {
    pub(super) controllers: Arc<Controllers>,
    pub(super) instances: Instances,
    pub(super) clusters: Arc<Clusters>,
    pub(super) engine: Arc<Engine>,
}

#[derive(Serialize, Deserialize)]
pub struct RemoveRequest {
    pub name: String,
    pub force: bool,
}

struct Dependents {
    operations: Vec<String>,
    instances: Vec<(String, Vec<RecordKey>)>,
    /// Each as it would be without the controller.
    clusters: Vec<Record>,
}

impl Workflow for RemoveController {
    const KIND: &'static str = "RemoveController";
    type Request = RemoveRequest;
    type Plan = RemoveRequest;

    fn claim(&self, request: &RemoveRequest) -> Result<Claim, Failure> {
        record::claim(&request.name)
    }

    async fn plan(&self, id: &str, request: RemoveRequest) -> Result<Planned<Self::Plan>, Failure> {
        self.controllers.find(&request.name, "name")?.require_registered()?;
        self.dependents(id, &request).await?;
        Ok(request.into())
    }

    async fn run(&self, operation: &Operation, plan: &RemoveRequest) -> Result<Outcome, Failure> {
        if let Some(cluster) = self.controllers.bootstrapped_on(&plan.name) {
            let warning = format!(
                "if the controller still runs on cluster {cluster}, nothing here can destroy it any \
                 more; clear it away with {}",
                removal_command(&plan.name)
            );
            operation.commit(Update::new().warn(warning)).await;
        }
        let (forgotten_instances, detached_clusters) = self.forget(operation, plan).await?;
        let name = plan.name.clone();
        let result = RemoveControllerResult { name, forgotten_instances, detached_clusters };
        Ok(outcome::Result::RemoveController(result).into())
    }
}

impl RemoveController {
    pub(super) fn has_forgotten(operation: &Operation) -> bool {
        operation.has_begun(FORGET)
    }

    /// Gives the names of the instances and of the clusters that depended on it.
    pub(super) async fn forget(
        &self,
        operation: &Operation,
        plan: &RemoveRequest,
    ) -> Result<(Vec<String>, Vec<String>), Failure> {
        if let Step::Done(names) = operation.step(FORGET) {
            return Ok(names);
        }
        // An operation writes its records as it ends, so they are read only once none is left.
        let Dependents { instances, clusters, .. } = loop {
            let dependents = self.dependents(operation.id(), plan).await?;
            if dependents.operations.is_empty() {
                break dependents;
            }
            self.cancel(operation, &dependents.operations).await?;
        };
        let names = (
            instances.iter().map(|(name, _)| name.clone()).collect(),
            clusters.iter().map(|record| record.key.name.clone()).collect(),
        );
        let own = [REGISTRATIONS, ENDPOINTS].map(|collection| record::key(collection, &plan.name));
        let update = clusters.into_iter().fold(Update::new().done(FORGET, &names), Update::put);
        let update = instances
            .into_iter()
            .flat_map(|(_, keys)| keys)
            .chain(own)
            .fold(update, Update::delete);
        let forget = async {
            operation.commit(update).await;
            self.controllers.set(&plan.name, None);
        };
        operation.shield(forget).await;
        Ok(names)
    }

    async fn cancel(&self, operation: &Operation, ids: &[String]) -> Result<(), Failure> {
        let headline = format!("cancelling the operations that use it: {}", listing(ids));
        operation.commit(Update::new().headline(headline)).await;
        for id in ids {
            operation.shield(self.engine.cancel(id)).await?;
        }
        for id in ids {
            self.engine.watch(id, 0).await?.count().await;
            operation.heard();
        }
        Ok(())
    }

    /// Refuses, unless the removal is forced or there are none.
    async fn dependents(&self, id: &str, request: &RemoveRequest) -> Result<Dependents, Failure> {
        let RemoveRequest { name, force } = request;
        let operations = self.operations_on(name, id).await?;
        let instances = self.instances.keys_on(name).await?;
        let clusters = self.clusters.detached_from(name, id).await?;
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
        let remedy = match self.controllers.bootstrapped_on(name) {
            Some(_) => "destroy it instead",
            None => "remove those first",
        };
        Err(Reason::ControllerInUse.because(format!(
            "controller {name} still has {}; {remedy}, or set `force` if it is gone for good",
            needs.join(" and ")
        )))
    }

    pub(super) async fn operations_on(
        &self,
        controller: &str,
        except: &str,
    ) -> Result<Vec<String>, Failure> {
        let running = OperationState::Running.word();
        let rows = self.controllers.store.operations(Some(&running), None, u32::MAX).await?;
        // Locks cannot tell, as waits and actions take none.
        let users = rows.into_iter().filter(|row| caller::has_controller(&row.scope, controller));
        Ok(users.map(|row| row.id).filter(|id| id != except).collect())
    }
}
