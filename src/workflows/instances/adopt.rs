//! Adopt: make an instance of a model that exists, and change nothing in it.

use serde::{Deserialize, Serialize};

use super::record::{self, Instance, OwnedModel, State};
use super::revision::{Kind, Revision, Standing};
use super::{Instances, reviser};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::proto::{Outcome, outcome};
use crate::workflows::deployment::Footprint;
use crate::workflows::models::{FoundModel, NamedModel};
use crate::workflows::persistence::persist;

const STORE: &str = "store";

pub struct Adopt(pub(in crate::workflows) Instances);

pub struct AdoptRequest {
    pub name: String,
    pub model: NamedModel,
    pub accept: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    name: String,
    place: FoundModel,
    #[serde(default)]
    cluster: Option<String>,
    accept: Vec<String>,
}

impl Workflow for Adopt {
    const KIND: &'static str = "Adopt";
    type Request = AdoptRequest;
    type Plan = Plan;

    fn claim(&self, request: &AdoptRequest) -> Result<Claim, Failure> {
        let controller = self.0.controllers.get(&request.model.controller)?;
        let locks = vec![record::lock(controller.name(), &request.name)];
        Ok(Claim { target: request.name.clone(), locks, takes_over: false })
    }

    async fn plan(&self, _: &str, request: AdoptRequest) -> Result<Planned<Plan>, Failure> {
        let AdoptRequest { name, model, accept } = request;
        let controllers = &self.0.controllers;
        let place = model.find(controllers).await?;
        let controller = &controllers.get(&place.controller)?;
        let cluster = controllers.touch_cluster_of(controller, &place.uuid).await?;
        let plan = Plan { name, place, cluster, accept };
        self.require_free(&plan).await?;
        let info = controller.model_info(&plan.place.uuid).await?;
        if info.is_some_and(|info| info.is_controller || !info.is_alive()) {
            return Err(in_use(&plan.place, "is the controller's own, or is being destroyed"));
        }
        Ok(plan.into())
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        vec![plan.place.lock()]
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let (instance, revision) = match operation.step(STORE) {
            Step::Done(stored) => stored,
            Step::Fresh | Step::Intended => self.adopt(operation, plan).await?,
        };
        Ok(outcome::Result::Adopt(revision.result(&instance).into()).into())
    }
}

impl Adopt {
    async fn adopt(
        &self,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<(Instance, Revision), Failure> {
        let Plan { name, place, cluster, accept } = plan;
        // Again, as the plan was made before the locks were taken.
        self.require_free(plan).await?;
        let controller = &self.0.controllers.get(&place.controller)?;
        let model = controller.model(&place.uuid);
        let live = persist(operation, || super::observe(controller, place)).await?;
        let status = persist(operation, || model.status()).await?;
        let workload = live.as_workload(&Footprint::default());

        let (owner, short) = place.name.split_once('/').unwrap_or_default();
        let owned = OwnedModel { owner: owner.to_owned(), name: short.to_owned() };
        let inherited = workload.applications.keys().cloned().collect();
        let instance = Instance {
            model_uuid: Some(place.uuid.clone()),
            state: State::Installed,
            adopted: true,
            adopted_on: cluster.clone(),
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
            standing: Standing::Applied,
            operation_id: operation.id().to_owned(),
            created_at: instance.created_at,
            workload,
            charms: reviser::charms(&status),
            changes: Vec::new(),
        };
        let update = Update::new().put(instance.record()?).put(revision.record(&instance)?);
        operation.shield(operation.commit(update.done(STORE, &(&instance, &revision)))).await;
        Ok((instance, revision))
    }

    async fn require_free(&self, Plan { name, place, .. }: &Plan) -> Result<(), Failure> {
        self.0.require_absent(&place.controller, name).await?;
        match self.0.in_model(place).await? {
            Some(other) => Err(in_use(place, &format!("belongs to instance {other}"))),
            None => Ok(()),
        }
    }
}

fn in_use(place: &FoundModel, why: &str) -> Failure {
    Reason::ModelInUse.because(format!("model {} {why}", place.name)).in_field("model")
}
