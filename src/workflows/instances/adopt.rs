//! Adopt: make an instance of a model that exists, and change nothing in it.

use formats::labels::Labels;
use serde::{Deserialize, Serialize};

use super::apply;
use crate::deployment;
use crate::engine::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::instances::record;
use crate::inventory::instances::record::{Instance, OwnedModel, State};
use crate::inventory::instances::revision::{Kind, Revision, RevisionState};
use crate::inventory::models::{FoundModel, NamedModel};
use crate::inventory::workloads::{Footprint, Overrides, Workload};
use crate::proto::{Outcome, outcome};
use crate::workflows::Context;

const STORE: &str = "store";

pub struct Adopt;

pub struct AdoptRequest {
    pub name: String,
    pub model: NamedModel,
    pub accept: Vec<String>,
    pub labels: Labels,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    name: String,
    place: FoundModel,
    #[serde(default)]
    cluster: Option<String>,
    accept: Vec<String>,
    #[serde(default)]
    labels: Labels,
}

impl Workflow<Context> for Adopt {
    const KIND: &'static str = "Adopt";
    type Request = AdoptRequest;
    type Plan = Plan;

    fn claim(context: &Context, request: &AdoptRequest) -> Result<Claim, Failure> {
        let controller = context.controllers.get(&request.model.controller)?;
        record::claim(controller.name(), &request.name)
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: AdoptRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let AdoptRequest { name, model, accept, labels } = request;
        let controllers = &context.controllers;
        let place = model.find(controllers).await?;
        let controller = &controllers.get(&place.controller)?;
        let cluster = controllers.authorise_cluster_of(controller, &place.uuid).await?;
        let plan = Plan { name, place, cluster, accept, labels };
        require_free(context, &plan).await?;
        let info = controller.model_info(&plan.place.uuid).await?;
        if info.is_some_and(|info| info.is_controller || !info.is_alive()) {
            return Err(in_use(&plan.place, "is the controller's own, or is being destroyed"));
        }
        Ok(Planned::locking([plan.place.lock()], plan))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let (instance, revision) = match operation.step(STORE) {
            Step::Done(stored) => stored,
            Step::Fresh | Step::Intended => adopt(context, operation, plan).await?,
        };
        Ok(outcome::Result::Adopt(revision.result(&instance).into()).into())
    }
}

async fn adopt(
    context: &Context,
    operation: &Operation,
    plan: &Plan,
) -> Result<(Instance, Revision), Failure> {
    let Plan { name, place, cluster, accept, labels } = plan;
    // Check again, as the plan was made before the locks were taken.
    require_free(context, plan).await?;
    let controller = &context.controllers.get(&place.controller)?;
    let model = controller.model(&place.uuid);
    let live = operation.retry_read(|| deployment::observe_now(controller, place)).await?;
    let status = operation.retry_read(|| model.status()).await?;
    let overrides = Some(Overrides::default());
    let workload = Workload { overrides, ..live.as_workload(&Footprint::default()) };

    let (owner, short) = place.name.split_once('/').unwrap_or_default();
    let owned = OwnedModel { owner: owner.to_owned(), name: short.to_owned() };
    let inherited = workload.applications.keys().cloned().collect();
    let instance = Instance {
        model_uuid: Some(place.uuid.clone()),
        state: State::Installed,
        adopted: true,
        adopted_on: cluster.clone(),
        labels: labels.clone(),
        revision: 1,
        revisions: vec![1],
        footprint: Footprint { declared: workload.clone(), inherited, ..Footprint::default() },
        ..Instance::new(
            &place.controller,
            name.clone(),
            owned,
            workload.goal(accept),
            operation.id(),
        )
    };
    let revision = Revision {
        number: 1,
        kind: Kind::Adopt,
        state: RevisionState::Applied,
        operation_id: operation.id().to_owned(),
        created_at: instance.created_at,
        workload,
        charms: apply::charms(&status),
        changes: Vec::new(),
    };
    let update = Update::new().put(instance.record()?).put(revision.record(&instance)?);
    operation.shield(operation.commit(update.done(STORE, &(&instance, &revision)))).await;
    Ok((instance, revision))
}

async fn require_free(context: &Context, Plan { name, place, .. }: &Plan) -> Result<(), Failure> {
    context.instances.require_absent(&place.controller, name).await?;
    match context.instances.in_model(place).await? {
        Some(other) => Err(in_use(place, &format!("belongs to instance {other}"))),
        None => Ok(()),
    }
}

fn in_use(place: &FoundModel, why: &str) -> Failure {
    Reason::ModelInUse.because(format!("model {} {why}", place.name)).in_field("model")
}
