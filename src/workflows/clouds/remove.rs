//! RemoveCloud: remove a cloud that nothing uses, with the user's credentials for it.

use formats::listing;
use serde::{Deserialize, Serialize};

use super::credentials::revoke;
use super::{Clouds, credential_names};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Operation, Planned, Update, Workflow};
use crate::proto::{Outcome, RemoveCloudResult, outcome};
use crate::workflows::confirmation::until_gone;
use crate::workflows::persistence::{persist, reconcile};

pub struct RemoveCloud(pub(super) Clouds);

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

impl Workflow for RemoveCloud {
    const KIND: &'static str = "RemoveCloud";
    type Request = CloudName;
    type Plan = Plan;

    fn claim(&self, request: &CloudName) -> Result<Claim, Failure> {
        let locks = vec![self.0.lock(&request.controller, &request.name)?];
        Ok(Claim { target: request.name.clone(), locks, takes_over: false })
    }

    async fn plan(&self, _: &str, request: CloudName) -> Result<Planned<Plan>, Failure> {
        let controller = &self.0.controllers.get(&request.controller)?;
        let name = request.name;
        let in_use = |why: &str| Reason::CloudInUse.because(format!("cloud {name} {why}"));
        if self.0.clusters.cloud_on(controller, &name).await?.is_some() {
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

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let Plan { name, existed, .. } = plan;
        let controller = &self.0.controllers.get(&plan.controller)?;
        let gone = || async { Ok(controller.cloud(name).await?.is_none().then_some(())) };
        // Juju 4 calls a cloud that is absent "still in use".
        if *existed && persist(operation, gone).await?.is_none() {
            if persist(operation, || controller.credentials_hold_clouds()).await? {
                for credential in persist(operation, || credential_names(controller, name)).await? {
                    revoke(operation, controller, name, &credential).await?;
                }
            }
            operation.commit(Update::new().headline(format!("removing cloud {name}"))).await;
            reconcile(operation, "remove cloud", gone, || controller.remove_cloud(name)).await?;
            until_gone(operation, &format!("cloud {name}"), || async {
                Ok(gone().await?.is_none())
            })
            .await?;
        }
        let result = RemoveCloudResult { name: name.clone(), existed: *existed };
        Ok(outcome::Result::RemoveCloud(result).into())
    }
}
