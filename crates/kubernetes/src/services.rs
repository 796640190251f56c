//! A namespace's Services.

use k8s_openapi::api::core::v1::{Namespace, Service};
use kube::Api;
use kube::api::ListParams;

use super::{Cluster, Error, with_timeout};

impl Cluster {
    /// Lists a namespace's Services, or returns `None` if there is no such namespace.
    pub async fn services(&self, namespace: &str) -> Result<Option<Vec<Service>>, Error> {
        let services = Api::<Service>::namespaced(self.client.clone(), namespace);
        let services = with_timeout(services.list(&ListParams::default())).await?.items;
        if services.is_empty() {
            // An account may list Services without being allowed to read their namespace.
            let found =
                with_timeout(Api::<Namespace>::all(self.client.clone()).get_opt(namespace)).await;
            if matches!(found, Ok(None)) {
                return Ok(None);
            }
        }
        Ok(Some(services))
    }
}
