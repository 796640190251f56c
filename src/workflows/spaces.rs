//! CreateSpace, MoveSubnets and RemoveSpace.

use std::sync::Arc;

use formats::listing;
use juju::Model;
use serde::{Deserialize, Serialize};

use crate::engine::Operation;
use crate::failure::{Failure, Reason};
use crate::proto::{self, SpaceResult, outcome};
use crate::readiness::confirmation::{confirm, missing_unless};
use crate::workflows::model_change::ModelChange;

/// A subnet leaves one space as it joins another, so all changes share one lock.
const PART: &str = "the spaces";

#[derive(Serialize, Deserialize)]
pub struct CreateSpace {
    pub name: String,
    pub subnets: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct MoveSubnets {
    pub space: String,
    pub subnets: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RemoveSpace {
    pub name: String,
    /// What it had when the request was checked.
    pub subnets: Vec<String>,
}

pub async fn list(model: &Model) -> Result<Vec<proto::Space>, juju::Error> {
    let view = |juju::Space { name, subnets }| {
        let mut subnets = Vec::from_iter(subnets.into_iter().map(|subnet| subnet.cidr));
        subnets.sort();
        proto::Space { name, subnets }
    };
    Ok(model.spaces().await?.into_iter().map(view).collect())
}

pub async fn subnets(model: &Model) -> Result<Vec<proto::Subnet>, Failure> {
    let views = model.spaces().await?.into_iter().flat_map(|juju::Space { name, subnets }| {
        subnets.into_iter().map(move |it| proto::Subnet {
            cidr: it.cidr,
            space: name.clone(),
            provider_id: it.provider_id,
            zones: it.zones,
        })
    });
    Ok(views.collect())
}

pub async fn find(model: &Model, name: &str, field: &'static str) -> Result<proto::Space, Failure> {
    let all = list(model).await?;
    let known = listing(all.iter().map(|space| &space.name));
    all.into_iter().find(|space| space.name == name).ok_or_else(|| {
        let message = format!("the model has no space {name:?} (it has: {known})");
        Reason::SpaceNotFound.because(message).in_field(field)
    })
}

async fn read(model: &Model, name: &str) -> Result<Option<proto::Space>, juju::Error> {
    Ok(list(model).await?.into_iter().find(|space| space.name == name))
}

async fn require_subnets(model: &Model, cidrs: &[String]) -> Result<(), Failure> {
    let known = Vec::from_iter(subnets(model).await?.into_iter().map(|subnet| subnet.cidr));
    let Some(cidr) = cidrs.iter().find(|cidr| !known.contains(cidr)) else { return Ok(()) };
    Err(Failure::invalid_field(
        "subnets",
        format!("Juju knows no subnet {cidr:?} (it knows: {})", listing(known)),
    ))
}

/// The space, once it shows these subnets.
async fn confirmed(
    operation: &Operation,
    model: &Model,
    name: &str,
    cidrs: &[String],
) -> Result<SpaceResult, Failure> {
    let missing = || async {
        let Some(space) = read(model, name).await? else {
            return Ok(vec![format!("space {name}")]);
        };
        Ok(cidrs.iter().filter(|cidr| !space.subnets.contains(cidr)).cloned().collect())
    };
    confirm(operation, missing).await?;
    Ok(SpaceResult { space: operation.retry_read(|| read(model, name)).await? })
}

impl ModelChange for CreateSpace {
    const KIND: &'static str = "CreateSpace";

    fn part(&self) -> String {
        PART.to_owned()
    }

    async fn check(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        if read(model, &self.name).await?.is_some() {
            let message =
                format!("the model has a space {}; move subnets to it instead", self.name);
            return Err(Reason::SpaceExists.because(message).in_field("name"));
        }
        require_subnets(model, &self.subnets).await
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        let Self { name, subnets } = self;
        let look = || async { Ok(read(model, name).await?.map(drop)) };
        operation.reconcile("create", look, || model.create_space(name, subnets)).await?;
        Ok(outcome::Result::CreateSpace(confirmed(operation, model, name, subnets).await?))
    }
}

impl ModelChange for MoveSubnets {
    const KIND: &'static str = "MoveSubnets";

    fn part(&self) -> String {
        PART.to_owned()
    }

    async fn check(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        find(model, &self.space, "space").await?;
        require_subnets(model, &self.subnets).await
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        let Self { space, subnets } = self;
        operation.retry_write(|| model.move_subnets(space, subnets)).await?;
        Ok(outcome::Result::MoveSubnets(confirmed(operation, model, space, subnets).await?))
    }
}

impl ModelChange for RemoveSpace {
    const KIND: &'static str = "RemoveSpace";

    fn part(&self) -> String {
        PART.to_owned()
    }

    async fn check(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        self.subnets = find(model, &self.name, "name").await?.subnets;
        Ok(())
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        let Self { name, subnets } = self;
        let look = || async { Ok(read(model, name).await?.is_none().then_some(())) };
        operation.reconcile("remove", look, || model.remove_space(name)).await?;
        confirm(operation, || async { Ok(missing_unless(look().await?.is_some(), "the removal")) })
            .await?;
        let space = Some(proto::Space { name: name.clone(), subnets: subnets.clone() });
        Ok(outcome::Result::RemoveSpace(SpaceResult { space }))
    }
}
