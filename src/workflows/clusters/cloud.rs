//! Making and removing a cluster's cloud and credential on a controller, as steps of an operation.

use juju::{Cloud, Controller, Credential};
use kubernetes::Server;

use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::clusters::record::{Hosting, Registration};
use crate::redaction::Redactor;

const ADD_CLOUD: &str = "add cloud";
const ADD_CREDENTIAL: &str = "add credential";
const REVOKE_CREDENTIAL: &str = "revoke credential";
const REMOVE_CLOUD: &str = "remove cloud";
const TOKEN_AUTH: &str = "oauth2";
const STORAGE_SETTINGS: [&str; 2] = ["workload-storage", "operator-storage"];

pub struct CloudSteps<'a> {
    pub operation: &'a Operation,
    pub controller: &'a Controller,
    pub cluster: &'a Registration,
    pub hosting: &'a Hosting,
}

/// Whether a cloud is this cluster's. A cloud has no field for a marker, so its endpoint decides.
pub fn stands_for(cloud: &Cloud, cluster: &Registration) -> bool {
    cloud.is_kubernetes() && cloud.endpoint == cluster.endpoint
}

pub fn taken(controller: &Controller, name: &str) -> Failure {
    let message = format!(
        "controller {} has a cloud {name} that this service did not make; remove it, or choose \
         another name",
        controller.name()
    );
    Reason::CloudExists.because(message).in_field("name")
}

/// Whether the operation may have taken anything from the controller.
pub fn removal_has_begun(operation: &Operation) -> bool {
    operation.has_begun(REVOKE_CREDENTIAL) || operation.has_begun(REMOVE_CLOUD)
}

impl CloudSteps<'_> {
    /// Makes or mends the cloud. It is `inherited` if an earlier operation may have made it.
    pub async fn ensure_cloud(&self, server: &Server, inherited: bool) -> Result<(), Failure> {
        let Self { operation, controller, cluster, .. } = *self;
        let name = &cluster.name;
        self.say(format!("adding cloud {name} to controller {}", controller.name())).await;
        match operation.retry_read(|| controller.cloud(name)).await? {
            None => {
                let cloud = self.define(Cloud::default(), server);
                let look = || async { Ok(self.own_cloud().await?.map(drop)) };
                match operation
                    .reconcile(ADD_CLOUD, look, || controller.add_cloud(name, &cloud, false))
                    .await
                {
                    Err(error) if error.is(juju::Refusal::is_already_exists) => {
                        Err(taken(controller, name))
                    }
                    added => Ok(added?),
                }
            }
            Some(found)
                if stands_for(&found, cluster) && (inherited || operation.has_begun(ADD_CLOUD)) =>
            {
                let mended = self.define(found, server);
                Ok(operation.retry_write(|| controller.update_cloud(name, &mended)).await?)
            }
            Some(_) => Err(taken(controller, name)),
        }
    }

    /// Storing a credential is idempotent, so the journal need only record whether it is new.
    pub async fn ensure_credential(&self, token: &str) -> Result<(), Failure> {
        let Self { operation, controller, cluster, hosting } = *self;
        self.say("giving the controller the account's token".to_owned()).await;
        if !operation.retry_read(|| self.has_credential()).await? {
            operation.commit(Update::new().intend(ADD_CREDENTIAL)).await;
        }
        let attributes = [("Token", token), ("rbac-id", &hosting.account_id)];
        let credential = Credential {
            auth_type: TOKEN_AUTH.to_owned(),
            attributes: attributes.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
        };
        let (tag, redactor) =
            (cluster.credential_tag(controller), Redactor::among([&token.into()]));
        let put = || async {
            let put = operation.shield(controller.put_credential(&tag, &credential)).await;
            put.map_err(|error| redactor.scrub_error(error))
        };
        Ok(operation.retry_read(put).await?)
    }

    /// Removes what this operation made.
    pub async fn undo(&self) -> Result<(), Failure> {
        let operation = self.operation;
        let made = [ADD_CREDENTIAL, ADD_CLOUD].map(|step| operation.has_begun(step));
        if made == [false; 2] || operation.retry_read(|| self.own_cloud()).await?.is_none() {
            return Ok(());
        }
        let [credential, cloud] = made;
        // After a crash from here on, each step must look again before it counts as done.
        let doubts = Update::new().withdraw(REVOKE_CREDENTIAL).withdraw(REMOVE_CLOUD);
        operation.commit(if cloud { doubts.intend(ADD_CLOUD) } else { doubts }).await;
        if credential {
            self.revoke_credential().await?;
        }
        if cloud {
            self.remove_cloud().await?;
        }
        Ok(())
    }

    pub async fn remove(&self) -> Result<(), Failure> {
        let Self { operation, controller, cluster, .. } = *self;
        match operation.retry_read(|| controller.cloud(&cluster.name)).await? {
            Some(cloud) if stands_for(&cloud, cluster) => {
                self.revoke_credential().await?;
                self.remove_cloud().await?;
            }
            Some(_) => {
                let warning =
                    format!("cloud {} is no longer this cluster, and stays", cluster.name);
                operation.commit(Update::new().warn(warning)).await;
            }
            None => {}
        }
        Ok(())
    }

    async fn revoke_credential(&self) -> Result<(), juju::Error> {
        let Self { operation, controller, cluster, .. } = *self;
        if !operation.retry_read(|| self.has_credential()).await? {
            return Ok(());
        }
        self.say(format!("revoking the credential of cloud {}", cluster.name)).await;
        let tag = cluster.credential_tag(controller);
        let gone = || async { Ok((!self.has_credential().await?).then_some(())) };
        operation.reconcile(REVOKE_CREDENTIAL, gone, || controller.revoke_credential(&tag)).await
    }

    async fn remove_cloud(&self) -> Result<(), juju::Error> {
        let Self { operation, controller, cluster, .. } = *self;
        self.say(format!("removing cloud {}", cluster.name)).await;
        let gone = || async { Ok(self.own_cloud().await?.is_none().then_some(())) };
        operation.reconcile(REMOVE_CLOUD, gone, || controller.remove_cloud(&cluster.name)).await
    }

    /// Sets what the service decides, and keeps the rest, such as regions.
    fn define(&self, mut cloud: Cloud, server: &Server) -> Cloud {
        Cloud::KUBERNETES.clone_into(&mut cloud.kind);
        cloud.endpoint.clone_from(&self.cluster.endpoint);
        cloud.ca_certificates.clone_from(&server.ca_certificates);
        cloud.skip_tls_verify = server.skip_tls_verify;
        if cloud.host_cloud_region.is_empty() {
            "other".clone_into(&mut cloud.host_cloud_region);
        }
        if !cloud.auth_types.iter().any(|kind| kind == TOKEN_AUTH) {
            cloud.auth_types.push(TOKEN_AUTH.to_owned());
        }
        if let Some(class) = self.hosting.storage_class.as_deref() {
            cloud.config.extend(STORAGE_SETTINGS.map(|key| (key.to_owned(), class.into())));
        }
        cloud
    }

    async fn own_cloud(&self) -> Result<Option<Cloud>, juju::Error> {
        let cloud = self.controller.cloud(&self.cluster.name).await?;
        Ok(cloud.filter(|cloud| stands_for(cloud, self.cluster)))
    }

    async fn has_credential(&self) -> Result<bool, juju::Error> {
        let Self { controller, cluster, .. } = *self;
        let tags = controller.credential_tags(controller.user(), &cluster.name).await?;
        Ok(tags.contains(&cluster.credential_tag(controller)))
    }

    async fn say(&self, headline: String) {
        self.operation.note_activity();
        self.operation.commit(Update::new().headline(headline)).await;
    }
}
