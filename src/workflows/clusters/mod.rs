//! The Kubernetes clusters that the service knows.

use std::sync::Arc;

use crate::failure::{Failure, Reason};
use crate::kubernetes::Cluster;

pub struct Clusters {
    default: Option<Arc<Cluster>>,
}

impl Clusters {
    pub fn new(default: Option<Cluster>) -> Self {
        Self { default: default.map(Arc::new) }
    }

    /// The handle that everyone who works on this cluster shares. An empty name means the default.
    pub async fn get(&self, name: &str) -> Result<Arc<Cluster>, Failure> {
        self.default.clone().filter(|_| name.is_empty()).ok_or_else(|| {
            Reason::ClusterNotFound
                .because("the server has no such cluster; start it with --kubeconfig")
                .in_field("cluster")
        })
    }
}
