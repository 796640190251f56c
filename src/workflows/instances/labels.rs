//! SetInstanceLabels.

use formats::labels::{self, Labels};
use serde::{Deserialize, Serialize};

use crate::engine::{Claim, Operation, Planned, Update, Workflow};
use crate::failure::Failure;
use crate::inventory::instances::record::{self, Instance};
use crate::proto::{Outcome, SetInstanceLabelsResult, outcome};
use crate::workflows::Context;

#[derive(Serialize, Deserialize)]
pub struct SetInstanceLabels {
    pub controller: String,
    pub name: String,
    pub labels: Labels,
    pub remove: Vec<String>,
}

impl SetInstanceLabels {
    async fn relabelled(&self, context: &Context) -> Result<Instance, Failure> {
        let mut instance = context.instances.named(&self.controller, &self.name).await?;
        instance.labels.retain(|key, _| !self.remove.contains(key));
        instance.labels.extend(self.labels.clone());
        labels::check(&instance.labels)
            .map_err(|problem| Failure::invalid_field("labels", problem))?;
        Ok(instance)
    }
}

impl Workflow<Context> for SetInstanceLabels {
    const KIND: &'static str = "SetInstanceLabels";
    type Request = Self;
    type Plan = Self;

    fn claim(context: &Context, request: &Self) -> Result<Claim, Failure> {
        record::claim(context.controllers.get(&request.controller)?.name(), &request.name)
    }

    async fn plan(context: &Context, _: &str, request: Self) -> Result<Planned<Self>, Failure> {
        let controller = request.relabelled(context).await?.controller;
        Ok(Self { controller, ..request }.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Self,
    ) -> Result<Outcome, Failure> {
        let instance = plan.relabelled(context).await?;
        operation.commit(Update::new().put(instance.record()?)).await;
        let result = SetInstanceLabelsResult { labels: instance.labels };
        Ok(outcome::Result::SetInstanceLabels(result).into())
    }
}
