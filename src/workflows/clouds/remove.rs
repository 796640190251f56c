//! RemoveCloud: remove a cloud that nothing uses, with the user's credentials for it.

use formats::listing;
use serde::{Deserialize, Serialize};

use super::credential_names;
use super::credentials::revoke;
use crate::engine::{Claim, Operation, Planned, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::proto::{Outcome, RemoveCloudResult, outcome};
use crate::readiness::confirmation::until_gone;
use crate::workflows::Context;

pub struct RemoveCloud;

pub struct CloudName {
    pub controller: String,
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    controller: String,
    name: String,
    existed: bool,
}

impl Workflow<Context> for RemoveCloud {
    const KIND: &'static str = "RemoveCloud";
    type Request = CloudName;
    type Plan = Plan;

    fn claim(context: &Context, request: &CloudName) -> Result<Claim, Failure> {
        let lock = super::lock(context, &request.controller, &request.name)?;
        Ok(Claim::on(&request.name).locking(lock))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: CloudName,
    ) -> Result<Planned<Plan>, Failure> {
        let controller = &context.controllers.get(&request.controller)?;
        let name = request.name;
        let in_use = |why: &str| Reason::CloudInUse.because(format!("cloud {name} {why}"));
        if context.clusters.cloud_on(controller, &name).await?.is_some() {
            return Err(in_use("stands for a cluster; remove the cluster instead"));
        }
        let cloud = controller.cloud(&name).await?;
        if cloud.as_ref().is_some_and(|cloud| cloud.is_controller_cloud) {
            return Err(in_use("is where the controller itself runs, and cannot be removed"));
        }
        let models = controller.models_on(&name).await?;
        if !models.is_empty() {
            return Err(in_use(&format!("still has models ({}); destroy them", listing(models))));
        }
        Ok(Plan { controller: controller.name().to_owned(), name, existed: cloud.is_some() }.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { name, existed, .. } = plan;
        let controller = &context.controllers.get(&plan.controller)?;
        let gone = || async { Ok(controller.cloud(name).await?.is_none().then_some(())) };
        // Juju 4 calls a cloud that is absent "still in use".
        if *existed && operation.retry_read(gone).await?.is_none() {
            if operation.retry_read(|| controller.credentials_hold_clouds()).await? {
                for credential in
                    operation.retry_read(|| credential_names(controller, name)).await?
                {
                    revoke(operation, controller, name, &credential).await?;
                }
            }
            operation.commit(Update::new().headline(format!("removing cloud {name}"))).await;
            operation.reconcile("remove cloud", gone, || controller.remove_cloud(name)).await?;
            until_gone(operation, &format!("cloud {name}"), || async {
                Ok(gone().await?.is_none())
            })
            .await?;
        }
        let result = RemoveCloudResult { name: name.clone(), existed: *existed };
        Ok(outcome::Result::RemoveCloud(result).into())
    }
}
