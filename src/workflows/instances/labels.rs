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
    pub fn apply_to(&self, labels: &mut Labels) -> Result<(), Failure> {
        labels.retain(|key, _| !self.remove.contains(key));
        labels.extend(self.labels.clone());
        labels::check(labels).map_err(|problem| Failure::invalid_field("labels", problem))
    }

    async fn relabelled(&self, context: &Context) -> Result<Instance, Failure> {
        let mut instance = context.instances.named(&self.controller, &self.name).await?;
        self.apply_to(&mut instance.labels)?;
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
