//! Adding, reading and revoking the user's credentials for a cloud.

use formats::listing;
use juju::{Controller, Credential};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{credential_names, find};
use crate::engine::{Claim, Operation, Planned, Update, Workflow, part_of};
use crate::failure::{Failure, Reason};
use crate::proto;
use crate::proto::{AddCredentialResult, Outcome, RemoveCredentialResult, outcome};
use crate::readiness::confirmation::{confirm, missing_unless, until_gone};
use crate::redaction::Redactor;
use crate::workflows::Context;

pub struct AddCredential;

pub struct RemoveCredential;

#[derive(Serialize, Deserialize)]
pub struct CredentialName {
    pub controller: String,
    pub cloud: String,
    pub name: String,
}

pub struct NewCredential {
    pub target: CredentialName,
    pub credential: Credential,
}

#[derive(Serialize, Deserialize)]
pub struct Located {
    target: CredentialName,
    existed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct AddPlan {
    located: Located,
    credential: Credential,
}

impl Workflow<Context> for AddCredential {
    const KIND: &'static str = "AddCredential";
    type Request = NewCredential;
    type Plan = AddPlan;

    fn claim(context: &Context, request: &NewCredential) -> Result<Claim, Failure> {
        claim(context, &request.target)
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: NewCredential,
    ) -> Result<Planned<AddPlan>, Failure> {
        let NewCredential { target, credential } = request;
        let controller = &context.controllers.get(&target.controller)?;
        let taken = find(controller, &target.cloud, "cloud").await?.auth_types;
        if !taken.contains(&credential.auth_type) {
            let problem = format!("cloud {} takes only: {}", target.cloud, listing(taken));
            return Err(Failure::invalid_field("auth_type", problem));
        }
        Ok(AddPlan { located: locate(context, target).await?, credential }.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &AddPlan,
    ) -> Result<Outcome, Failure> {
        let CredentialName { controller, cloud, name } = &plan.located.target;
        let controller = &context.controllers.get(controller)?;
        let tag = Credential::tag(cloud, controller.user(), name);
        let values = Value::from_iter(plan.credential.attributes.values().cloned());
        let redactor = Redactor::among([&values]);
        // Storing a credential is idempotent, and so needs no journal.
        let put = || async {
            let put = operation.shield(controller.put_credential(&tag, &plan.credential)).await;
            put.map_err(|error| redactor.scrub_error(error))
        };
        operation.retry_read(put).await?;
        let missing = || async {
            Ok(missing_unless(
                credential_names(controller, cloud).await?.contains(name),
                format!("credential {name}"),
            ))
        };
        confirm(operation, missing).await?;
        let created = !plan.located.existed;
        let result = AddCredentialResult { cloud: cloud.clone(), name: name.clone(), created };
        Ok(outcome::Result::AddCredential(result).into())
    }
}

impl Workflow<Context> for RemoveCredential {
    const KIND: &'static str = "RemoveCredential";
    type Request = CredentialName;
    type Plan = Located;

    fn claim(context: &Context, target: &CredentialName) -> Result<Claim, Failure> {
        claim(context, target)
    }

    async fn plan(
        context: &Context,
        _: &str,
        target: CredentialName,
    ) -> Result<Planned<Located>, Failure> {
        Ok(locate(context, target).await?.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Located,
    ) -> Result<Outcome, Failure> {
        let Located { target: CredentialName { controller, cloud, name }, existed } = plan;
        if *existed {
            let controller = &context.controllers.get(controller)?;
            revoke(operation, controller, cloud, name).await?;
            let is_listed =
                || async { Ok(credential_names(controller, cloud).await?.contains(name)) };
            until_gone(operation, &format!("credential {name}"), is_listed).await?;
        }
        let result =
            RemoveCredentialResult { cloud: cloud.clone(), name: name.clone(), existed: *existed };
        Ok(outcome::Result::RemoveCredential(result).into())
    }
}

pub async fn credential(
    context: &Context,
    of: CredentialName,
) -> Result<proto::CloudCredential, Failure> {
    let CredentialName { controller, cloud, name } = of;
    let controller = &context.controllers.get(&controller)?;
    find(controller, &cloud, "cloud").await?;
    // Refuses the cloud of a cluster that the caller may not use.
    context.clusters.cloud_on(controller, &cloud).await?;
    let known = credential_names(controller, &cloud).await?;
    if !known.contains(&name) {
        let (user, known) = (controller.user(), listing(known));
        let message =
            format!("{user} has no credential {name:?} for cloud {cloud} (there are: {known})");
        return Err(Reason::CredentialNotFound.because(message).in_field("name"));
    }
    let (Credential { auth_type, attributes }, redacted) =
        controller.redacted_credential(&cloud, &name).await?;
    Ok(proto::CloudCredential { cloud, name, auth_type, attributes, redacted })
}

fn claim(context: &Context, target: &CredentialName) -> Result<Claim, Failure> {
    let CredentialName { controller, cloud, name } = target;
    let lock = part_of(&super::lock(context, controller, cloud)?, &format!("credential {name}"));
    Ok(Claim::on(format!("{cloud}/{name}")).locking(lock))
}

/// Looks for a credential that is to be changed, and refuses one that a cluster keeps.
async fn locate(context: &Context, target: CredentialName) -> Result<Located, Failure> {
    let controller = &context.controllers.get(&target.controller)?;
    let CredentialName { cloud, name, .. } = &target;
    if context
        .clusters
        .cloud_on(controller, cloud)
        .await?
        .is_some_and(|made| made.credential == *name)
    {
        let message = format!(
            "credential {name} belongs to cluster {cloud}; add that again to renew it, or remove it"
        );
        return Err(Reason::CloudInUse.because(message).in_field("name"));
    }
    let existed = controller.cloud(cloud).await?.is_some()
        && credential_names(controller, cloud).await?.contains(name);
    let target = CredentialName { controller: controller.name().to_owned(), ..target };
    Ok(Located { target, existed })
}

pub(super) async fn revoke(
    operation: &Operation,
    controller: &Controller,
    cloud: &str,
    name: &str,
) -> Result<(), juju::Error> {
    operation.commit(Update::new().headline(format!("revoking credential {name}"))).await;
    let tag = Credential::tag(cloud, controller.user(), name);
    let gone = || async {
        Ok(credential_names(controller, cloud)
            .await?
            .iter()
            .all(|listed| listed != name)
            .then_some(()))
    };
    operation
        .reconcile(&format!("revoke {name}"), gone, || controller.revoke_credential(&tag))
        .await
}
