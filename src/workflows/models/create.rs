//! CreateModel: make a model, or accept an existing one that matches the request.

use formats::listing;
use juju::{Controller, ModelSummary, NewModel, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::view;
use crate::caller::{self, Scope};
use crate::engine::{Claim, Operation, Planned, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::{NamedModel, differing_settings};
use crate::inventory::placement;
use crate::inventory::placement::{Placement, PlacementRequest};
use crate::proto::{CreateModelResult, Outcome, outcome};
use crate::readiness::confirmation::confirm;
use crate::redaction::Redactor;
use crate::workflows::Context;

const CREATE: &str = "create model";

pub struct CreateModel;

pub struct CreateModelRequest {
    pub model: NamedModel,
    pub cloud: Option<String>,
    pub region: Option<String>,
    pub credential: Option<String>,
    pub config: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    controller: String,
    owner: String,
    name: String,
    placement: Placement,
    region: Option<String>,
    /// The credential's name, if the request named one.
    credential: Option<String>,
    config: Map<String, Value>,
    exists: bool,
}

impl Workflow<Context> for CreateModel {
    const KIND: &'static str = "CreateModel";
    type Request = CreateModelRequest;
    type Plan = Plan;

    /// Takes no lock, so that concurrent callers all succeed. Juju lets only one of them make the
    /// model.
    fn claim(_: &Context, request: &CreateModelRequest) -> Result<Claim, Failure> {
        caller::authorise(Scope::Model(request.model.name.name.clone()))
            .map_err(|it| it.in_field("model"))?;
        Ok(Claim::on(&request.model.name))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: CreateModelRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let CreateModelRequest { model, cloud, region, credential, config } = request;
        let controller = &context.controllers.get(&model.controller)?;
        let owner = model.name.owner.unwrap_or_else(|| controller.user().to_owned());
        let wanted_place = PlacementRequest {
            cloud: cloud.as_deref(),
            credential: credential.as_deref(),
            needs_kubernetes: false,
        };
        let mut plan = Plan {
            placement: placement::choose(&context.clusters, controller, &owner, wanted_place)
                .await?,
            controller: controller.name().to_owned(),
            name: model.name.name,
            exists: false,
            owner,
            region,
            credential,
            config,
        };
        if let Some(namesake) = plan.find(controller).await? {
            context.controllers.authorise_cluster_of(controller, &namesake.uuid).await?;
            plan.accept(&namesake, plan.differing_keys(controller, &namesake).await?)?;
            plan.exists = true;
        }
        Ok(plan.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let controller = &context.controllers.get(&plan.controller)?;
        let created = !plan.exists && plan.create(operation, controller).await?;
        let Some(model) = operation.retry_read(|| plan.find(controller)).await? else {
            let message = format!("model {} was destroyed meanwhile; try again", plan.full_name());
            return Err(Reason::ModelNotFound.because(message));
        };
        if created {
            let missing = || async {
                let keys = plan.differing_keys(controller, &model).await?;
                Ok(keys.into_iter().map(|key| format!("the setting {key}")).collect())
            };
            let stays =
                |failure: Failure| failure.noting(format!("Model {} stays", plan.full_name()));
            confirm(operation, missing).await.map_err(stays)?;
        } else {
            let keys = operation.retry_read(|| plan.differing_keys(controller, &model)).await?;
            plan.accept(&model, keys)?;
        }
        let result = CreateModelResult { model: Some(view(&model)), created };
        Ok(outcome::Result::CreateModel(result.into()).into())
    }
}

impl Plan {
    fn full_name(&self) -> String {
        format!("{}/{}", self.owner, self.name)
    }

    async fn find(&self, controller: &Controller) -> Result<Option<ModelSummary>, juju::Error> {
        let mut models = controller.models().await?.into_iter();
        match models.find(|model| model.name == self.name && model.owner() == self.owner) {
            Some(listed) => controller.listed_model_info(listed).await,
            None => Ok(None),
        }
    }

    /// Creates the model, and returns whether this operation is known to be the one that made it.
    async fn create(
        &self,
        operation: &Operation,
        controller: &Controller,
    ) -> Result<bool, Failure> {
        let headline = format!("creating model {}", self.full_name());
        operation.commit(Update::new().headline(headline)).await;
        let given = self.config.iter().map(|(key, value)| (key.as_str(), value.clone()));
        let new = NewModel {
            owner: &self.owner,
            name: &self.name,
            cloud: self.placement.cloud.as_deref(),
            region: self.region.as_deref(),
            credential: self.placement.credential_tag.as_deref(),
            config: self.placement.config().chain(given).collect(),
        };
        let look = || async { Ok(self.find(controller).await?.map(|_| false)) };
        let act = || async {
            match controller.create_model(&new).await {
                // If no such model exists, the conflict is with something else, such as its
                // namespace.
                Err(error) if error.is(Refusal::is_already_exists) => look().await?.ok_or(error),
                answer => answer.map(|_| true),
            }
        };
        let created = operation.reconcile(CREATE, look, act).await;
        let created =
            created.map_err(|error| Redactor::among(self.config.values()).scrub_error(error))?;
        if let Some(model) = operation.retry_read(|| self.find(controller)).await? {
            operation.retry_write(|| controller.complete_model(&model.uuid, &new)).await?;
        }
        Ok(created)
    }

    async fn differing_keys(
        &self,
        controller: &Controller,
        model: &ModelSummary,
    ) -> Result<Vec<&str>, juju::Error> {
        if !model.is_alive() {
            return Ok(Vec::new());
        }
        differing_settings(&controller.model(&model.uuid), &self.config).await
    }

    /// Refuses a model that has the name, but is not what was asked for.
    fn accept(&self, model: &ModelSummary, differing_keys: Vec<&str>) -> Result<(), Failure> {
        let other = |what: &str, wanted: &Option<String>, actual: &str| {
            let wanted = wanted.as_deref().filter(|wanted| *wanted != actual)?;
            Some(format!("its {what} is {actual:?} and not {wanted:?}"))
        };
        let differences = [
            (!model.is_alive()).then(|| "it is being destroyed".to_owned()),
            other("cloud", &self.placement.cloud, model.cloud()),
            other("region", &self.region, &model.cloud_region),
            other("credential", &self.credential, &model.credential_name()),
            (!differing_keys.is_empty())
                .then(|| format!("it has other values for {}", listing(&differing_keys))),
        ];
        let Some(difference) = differences.into_iter().flatten().next() else { return Ok(()) };
        let message = format!(
            "model {} exists already, but {difference}; choose another name, or wait until it is gone",
            self.full_name()
        );
        Err(Reason::ModelExists.because(message).in_field("model"))
    }
}
