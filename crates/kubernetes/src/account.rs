//! The account through which Juju uses a cluster, named and labelled as `juju add-k8s` would.

use http::StatusCode;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{Cluster, Error, with_timeout};

const NAMESPACE: &str = "kube-system";
const FIELD_MANAGER: &str = "charmline";

pub struct JujuAccount<'a> {
    pub cluster: &'a Cluster,
    pub id: &'a str,
    /// Tells the cluster's administrators what the account is for.
    pub cloud: &'a str,
}

/// One of the account's objects. They all have the same name.
#[derive(Clone, Copy, Debug)]
pub enum Part {
    ClusterRole,
    ServiceAccount,
    ClusterRoleBinding,
    Secret,
}

impl Part {
    /// The parts in the order in which they are created.
    pub const ALL: [Self; 4] =
        [Self::ClusterRole, Self::ServiceAccount, Self::ClusterRoleBinding, Self::Secret];

    fn resource(self) -> ApiResource {
        match self {
            Self::ClusterRole => ApiResource::erase::<ClusterRole>(&()),
            Self::ServiceAccount => ApiResource::erase::<ServiceAccount>(&()),
            Self::ClusterRoleBinding => ApiResource::erase::<ClusterRoleBinding>(&()),
            Self::Secret => ApiResource::erase::<Secret>(&()),
        }
    }
}

impl JujuAccount<'_> {
    pub fn name_for(id: &str) -> String {
        format!("juju-credential-{id}")
    }

    pub fn describe(&self, part: Part) -> String {
        format!("{part:?} {}", self.name())
    }

    pub async fn has(&self, part: Part) -> Result<bool, Error> {
        Ok(self.get(part).await?.is_some())
    }

    /// Creates the part, or reverts changes to it. The call is idempotent.
    pub async fn apply(&self, part: Part) -> Result<(), Error> {
        let (api, name) = (self.api(part), self.name());
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let manifest = Patch::Apply(self.manifest(part));
        match with_timeout(api.patch(&name, &params, &manifest)).await {
            // A binding's role and a Secret's type cannot be changed in place.
            Err(error) if error.is(StatusCode::UNPROCESSABLE_ENTITY) => {
                self.delete(part).await?;
                with_timeout(api.patch(&name, &params, &manifest)).await.map(drop)
            }
            applied => applied.map(drop),
        }
    }

    /// Asks for the deletion, which a finalizer may hold up.
    pub async fn delete(&self, part: Part) -> Result<(), Error> {
        match with_timeout(self.api(part).delete(&self.name(), &DeleteParams::default())).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(()),
            deleted => deleted.map(drop),
        }
    }

    /// The token in the Secret, once Kubernetes has issued one for the present ServiceAccount.
    pub async fn token(&self) -> Result<Option<String>, Error> {
        let (secrets, name) =
            (Api::namespaced(self.cluster.client.clone(), NAMESPACE), self.name());
        let (secret, account): (Option<Secret>, _) =
            tokio::try_join!(with_timeout(secrets.get_opt(&name)), self.get(Part::ServiceAccount))?;
        let uid = account.and_then(|account| account.uid());
        let current = secret.filter(|secret| {
            secret.annotations().get("kubernetes.io/service-account.uid") == uid.as_ref()
        });
        let token = current.and_then(|secret| secret.data?.remove("token"));
        Ok(token
            .and_then(|token| String::from_utf8(token.0).ok())
            .filter(|token| !token.is_empty()))
    }

    fn name(&self) -> String {
        Self::name_for(self.id)
    }

    async fn get(&self, part: Part) -> Result<Option<DynamicObject>, Error> {
        with_timeout(self.api(part).get_opt(&self.name())).await
    }

    fn api(&self, part: Part) -> Api<DynamicObject> {
        let (client, resource) = (self.cluster.client.clone(), part.resource());
        match part {
            Part::ClusterRole | Part::ClusterRoleBinding => Api::all_with(client, &resource),
            Part::ServiceAccount | Part::Secret => {
                Api::namespaced_with(client, NAMESPACE, &resource)
            }
        }
    }

    fn manifest(&self, part: Part) -> Value {
        let (name, ApiResource { api_version, kind, .. }) = (self.name(), part.resource());
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {
            "name": name,
            "labels": {"juju-credential": self.id},
            "annotations": {"charmline/cluster": self.cloud},
        }});
        match part {
            Part::ClusterRole => {
                object["rules"] = json!([
                    {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]},
                    {"nonResourceURLs": ["*"], "verbs": ["*"]},
                ]);
            }
            Part::ServiceAccount => {}
            Part::ClusterRoleBinding => {
                object["roleRef"] = json!({
                    "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name,
                });
                object["subjects"] =
                    json!([{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}]);
            }
            Part::Secret => {
                object["type"] = "kubernetes.io/service-account-token".into();
                object["metadata"]["annotations"]["kubernetes.io/service-account.name"] =
                    name.into();
            }
        }
        object
    }
}
