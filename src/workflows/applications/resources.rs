//! An application's resources, and AttachResources.

use std::collections::BTreeMap;

use juju::status::Status;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Address, ApplicationRef, Change, existing};
use crate::engine::Operation;
use crate::failure::Failure;
use crate::inventory::workloads::{Resources, SentResource, Units};
use crate::proto::{ApplicationResource, AttachResourcesResult, outcome};
use crate::readiness::confirmation::confirm;
use crate::readiness::{Expectations, WaitSettings};
use crate::redaction::Redactor;
use crate::workflows::Context;

#[derive(Serialize, Deserialize)]
pub struct AttachResources {
    resources: Resources,
    wait: WaitSettings,
}

pub async fn resources(
    context: &Context,
    address: &Address,
) -> Result<Vec<ApplicationResource>, Failure> {
    let target = existing(context, address).await?;
    let view = |spec: juju::ResourceSpec| ApplicationResource {
        revision: spec.store_revision(),
        sha384: hex::encode(spec.sha384()),
        name: spec.name,
        kind: spec.kind,
        size: spec.size,
    };
    Ok(target.model.resources_of(target.name).await?.into_values().map(view).collect())
}

impl Change for AttachResources {
    const KIND: &'static str = "AttachResources";
    type Request = (BTreeMap<String, SentResource>, WaitSettings);

    async fn plan(
        target: &ApplicationRef<'_>,
        (sent, wait): Self::Request,
    ) -> Result<Self, Failure> {
        target.require().await?;
        let artifacts = &target.context.artifacts;
        let resources = Resources::keep(sent, None, artifacts).await?;
        target.model.check_resources(target.name, &resources.for_upload(artifacts).await?).await?;
        Ok(Self { resources, wait })
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let ApplicationRef { model, name, context, .. } = target;
        let redactor = &Redactor::among(&self.resources.passwords().collect::<Vec<Value>>());
        let note = |expected: &mut Expectations, status: &Status| {
            expected.refresh(status, name, true, false)
        };
        let expectations = target.expect(operation, "expect upgrade-charm", note).await?;
        let given = self.resources.for_upload(&context.artifacts).await?;
        let doing = format!("attaching resources to {name}");
        target.apply(operation, &doing, redactor, || model.attach_resources(name, &given)).await?;
        let missing = || async {
            let shown = model.resources_of(name).await?;
            let is_missing =
                |name: &&String| shown.get(*name).is_none_or(|it| it.store_revision().is_some());
            Ok(given.keys().filter(is_missing).map(|name| format!("the new {name}")).collect())
        };
        confirm(operation, missing).await?;
        target
            .await_ready(operation, Units::AtLeast(0), &expectations, &self.wait, redactor)
            .await?;
        Ok(outcome::Result::AttachResources(AttachResourcesResult {
            names: given.into_keys().collect(),
        }))
    }
}
