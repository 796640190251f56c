//! What a Juju controller takes up in the cluster that it runs in.

use http::StatusCode;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Preconditions};
use kube::{Api, ResourceExt};

use super::{Cluster, Error, with_timeout};

const UUID_ANNOTATION: &str = "controller.juju.is/id";

/// A controller's namespace, and the ClusterRoleBinding of the same name.
pub struct Footprint<'a> {
    pub cluster: &'a Cluster,
    pub controller: &'a str,
}

/// The state of the namespace.
#[derive(PartialEq)]
pub enum Presence {
    Absent,
    Terminating,
    /// The namespace exists. This holds the controller UUID in its annotation, if any.
    Present(Option<String>),
}

impl Footprint<'_> {
    pub fn namespace_of(controller: &str) -> String {
        format!("controller-{controller}")
    }

    pub async fn presence(&self) -> Result<Presence, Error> {
        let namespaces = Api::<Namespace>::all(self.cluster.client.clone());
        Ok(match with_timeout(namespaces.get_opt(&Self::namespace_of(self.controller))).await? {
            None => Presence::Absent,
            Some(found) if found.metadata.deletion_timestamp.is_some() => Presence::Terminating,
            Some(found) => Presence::Present(found.annotations().get(UUID_ANNOTATION).cloned()),
        })
    }

    /// Deletes only objects annotated with this UUID, and never others of the same name.
    pub async fn delete(&self, uuid: &str) -> Result<(), Error> {
        let name = Self::namespace_of(self.controller);
        let kinds =
            [ApiResource::erase::<ClusterRoleBinding>(&()), ApiResource::erase::<Namespace>(&())];
        for kind in kinds {
            let api = Api::<DynamicObject>::all_with(self.cluster.client.clone(), &kind);
            let Some(found) = with_timeout(api.get_opt(&name)).await? else { continue };
            if found.annotations().get(UUID_ANNOTATION).is_none_or(|marked| marked != uuid) {
                continue;
            }
            let same = Preconditions { uid: found.uid(), resource_version: None };
            match with_timeout(api.delete(&name, &DeleteParams::default().preconditions(same)))
                .await
            {
                Err(error) if error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::CONFLICT) => {
                }
                deleted => drop(deleted?),
            }
        }
        Ok(())
    }
}
