//! AddCloud: add a cloud, unless the same one is there.

use std::collections::BTreeSet;

use formats::listing;
use juju::{Cloud, Region};
use serde::{Deserialize, Serialize};

use super::view;
use crate::engine::{Claim, Operation, Planned, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::proto::{AddCloudResult, Outcome, outcome};
use crate::redaction::Redactor;
use crate::workflows::Context;

const ADD: &str = "add cloud";

pub struct AddCloud;

#[derive(Serialize, Deserialize)]
pub struct AddRequest {
    pub controller: String,
    pub name: String,
    pub cloud: Cloud,
    pub force: bool,
}

impl Workflow<Context> for AddCloud {
    const KIND: &'static str = "AddCloud";
    type Request = AddRequest;
    type Plan = AddRequest;

    fn claim(context: &Context, request: &AddRequest) -> Result<Claim, Failure> {
        let lock = super::lock(context, &request.controller, &request.name)?;
        Ok(Claim::on(&request.name).locking(lock))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: AddRequest,
    ) -> Result<Planned<AddRequest>, Failure> {
        let controller = &context.controllers.get(&request.controller)?;
        let name = &request.name;
        if context.clusters.cloud_on(controller, name).await?.is_some() {
            let message = format!("cloud {name} stands for a cluster; choose another name");
            return Err(Reason::CloudExists.because(message).in_field("name"));
        }
        if let Some(found) = controller.cloud(name).await? {
            request.require_same(&found)?;
        }
        Ok(AddRequest { controller: controller.name().to_owned(), ..request }.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &AddRequest,
    ) -> Result<Outcome, Failure> {
        let AddRequest { name, cloud, force, .. } = plan;
        let controller = &context.controllers.get(&plan.controller)?;
        let read = || operation.retry_read(|| controller.cloud(name));
        let begun = operation.has_begun(ADD);
        // Juju 4 refuses a duplicate without an error code, so only a read can detect one.
        let added = if begun || read().await?.is_none() {
            operation.commit(Update::new().headline(format!("adding cloud {name}"))).await;
            let look = || async { Ok(controller.cloud(name).await?.map(drop)) };
            let add = || controller.add_cloud(name, cloud, *force);
            operation.reconcile(ADD, look, add).await.map(|()| true)
        } else {
            Ok(false)
        };
        let Some(found) = read().await? else {
            added.map_err(|error| Redactor::among(cloud.config.values()).scrub_error(error))?;
            let message = format!("someone removed cloud {name} as it was being added; try again");
            return Err(Reason::OperationConflict.because(message));
        };
        // A refusal counts for nothing if someone else has just added the same cloud.
        plan.require_same(&found)?;
        let created = added.unwrap_or(false);
        if !created && !cloud.config.is_empty() {
            let warning =
                format!("cloud {name} was there already, and keeps the config that it has");
            operation.commit(Update::new().warn(warning)).await;
        }
        let result = AddCloudResult { cloud: Some(view(name.clone(), found, false)), created };
        Ok(outcome::Result::AddCloud(result.into()).into())
    }
}

impl AddRequest {
    fn require_same(&self, found: &Cloud) -> Result<(), Failure> {
        let wanted = &self.cloud;
        let supplied = |region: &Region| region.name == Region::DEFAULT;
        let same_regions = set(&wanted.regions) == set(&found.regions)
            || wanted.regions.is_empty() && found.regions.iter().all(supplied);
        let fields = [
            ("type", wanted.kind == found.kind),
            ("auth_types", set(&wanted.auth_types) == set(&found.auth_types)),
            ("endpoint", wanted.endpoint == found.endpoint),
            ("identity_endpoint", wanted.identity_endpoint == found.identity_endpoint),
            ("storage_endpoint", wanted.storage_endpoint == found.storage_endpoint),
            ("regions", same_regions),
            ("ca_certificates", set(&wanted.ca_certificates) == set(&found.ca_certificates)),
            ("skip_tls_verify", wanted.skip_tls_verify == found.skip_tls_verify),
        ];
        let differing: Vec<_> =
            fields.iter().filter(|(_, same)| !same).map(|field| field.0).collect();
        if differing.is_empty() {
            return Ok(());
        }
        let message = format!(
            "cloud {} exists, and differs in {}; remove it first, or choose another name",
            self.name,
            listing(differing)
        );
        Err(Reason::CloudExists.because(message).in_field("name"))
    }
}

/// Juju does not keep the order of a cloud's lists.
fn set<T: Ord>(items: &[T]) -> BTreeSet<&T> {
    items.iter().collect()
}
