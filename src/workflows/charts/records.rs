//! Adopt and SetInstanceLabels, which change only the service's own record.

use crate::charts::PlaceRequest;
use crate::engine::{Claim, Operation, Planned, Update, Workflow};
use crate::failure::Failure;
use crate::inventory::instances::Stored;
use crate::inventory::instances::chart::{self, ChartInstance};
use crate::proto::{Outcome, RevisionResult, SetInstanceLabelsResult, outcome};
use crate::workflows::Context;
use crate::workflows::instances::SetInstanceLabels as Relabelling;

const STORE: &str = "store";

pub struct Adopt;
pub struct SetInstanceLabels;

impl Workflow<Context> for Adopt {
    const KIND: &'static str = "Adopt";
    type Request = PlaceRequest;
    type Plan = ChartInstance;

    fn claim(_: &Context, request: &PlaceRequest) -> Result<Claim, Failure> {
        chart::claim(&request.name)
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: PlaceRequest,
    ) -> Result<Planned<ChartInstance>, Failure> {
        let instance = context.charts().adopted(id, request).await?;
        Ok(Planned::locking([instance.place.lock()], instance))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        instance: &ChartInstance,
    ) -> Result<Outcome, Failure> {
        if !operation.has_begun(STORE) {
            // Check again, as the plan was made before the locks were taken.
            context.charts().require_free(instance).await?;
            operation
                .shield(operation.commit(Update::new().put(instance.record()?).done(STORE, &())))
                .await;
        }
        let result = RevisionResult { instance: Some(instance.view()), ..Default::default() };
        Ok(outcome::Result::Adopt(result.into()).into())
    }
}

impl Workflow<Context> for SetInstanceLabels {
    const KIND: &'static str = "SetInstanceLabels";
    type Request = Relabelling;
    type Plan = Relabelling;

    fn claim(_: &Context, request: &Relabelling) -> Result<Claim, Failure> {
        chart::claim(&request.name)
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: Relabelling,
    ) -> Result<Planned<Relabelling>, Failure> {
        request.apply_to(&mut context.instances.chart(&request.name).await?.labels)?;
        Ok(request.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Relabelling,
    ) -> Result<Outcome, Failure> {
        let mut instance = context.instances.chart(&plan.name).await?;
        plan.apply_to(&mut instance.labels)?;
        operation.commit(Update::new().put(instance.record()?)).await;
        let result = SetInstanceLabelsResult { labels: instance.labels };
        Ok(outcome::Result::SetInstanceLabels(result).into())
    }
}
