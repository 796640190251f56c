//! A stream of bytes to a port of a service's pod, through the API server and the pod's kubelet.

use std::future::ready;
use std::io;

use futures::stream::select;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::Api;
use kube::api::{ListParams, Portforwarder};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::OnceCell;
use tokio_util::io::{ReaderStream, StreamReader};

use super::inspection::ControllerPod;
use super::{Cluster, Credentials, Error, with_timeout};

/// Where a port-forward leads. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ServicePort {
    pub credentials: Credentials,
    pub namespace: String,
    pub service: String,
    /// The port on the pod, and not on the Service.
    pub port: u16,
}

pub struct PortForward {
    pub target: ServicePort,
    cluster: OnceCell<Cluster>,
}

impl PortForward {
    pub fn to(target: ServicePort) -> Self {
        Self { target, cluster: OnceCell::new() }
    }

    /// Chooses a pod anew each time, so that one that was replaced is found.
    pub async fn connect(
        &self,
    ) -> Result<impl AsyncRead + AsyncWrite + Send + Sync + Unpin + use<>, Error> {
        let ServicePort { credentials, namespace, service, port } = &self.target;
        let cluster = self.cluster.get_or_try_init(|| credentials.open()).await?;
        let pod = cluster.ready_pod(namespace, service).await?;
        let pods = Api::<Pod>::namespaced(cluster.client.clone(), namespace);
        let mut forwarder = Forwarder(with_timeout(pods.portforward(&pod, &[*port])).await?);
        let channels = forwarder.0.take_stream(*port).zip(forwarder.0.take_error(*port));
        let (data, complaint) =
            channels.ok_or_else(|| Error::Unusable("the port was not forwarded".to_owned()))?;

        // The kubelet says on a channel of its own why it cannot reach the port.
        let complaint = complaint.into_stream().filter_map(move |complaint| {
            let _keep_forwarding = &forwarder;
            ready(complaint.map(|text| Err(io::Error::other(format!("{text:.500}")))))
        });
        let (incoming, outgoing) = tokio::io::split(data);
        Ok(tokio::io::join(
            StreamReader::new(select(ReaderStream::new(incoming), complaint)),
            outgoing,
        ))
    }
}

/// Aborts the forwarding task when the connection is dropped.
struct Forwarder(Portforwarder);

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Cluster {
    async fn ready_pod(&self, namespace: &str, service: &str) -> Result<String, Error> {
        let services = Api::<Service>::namespaced(self.client.clone(), namespace);
        let selector =
            with_timeout(services.get(service)).await?.spec.and_then(|spec| spec.selector);
        let labels = selector.iter().flatten().map(|(key, value)| format!("{key}={value}"));
        let labels = Vec::from_iter(labels).join(",");
        if labels.is_empty() {
            return Err(Error::Unusable("the service selects no pods".to_owned()));
        }
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let pods =
            with_timeout(pods.list(&ListParams::default().labels(&labels))).await?.into_iter();
        let staying = pods.filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let ready = staying.map(ControllerPod::from).find(|pod| pod.ready);
        ready.map(|pod| pod.name).ok_or(Error::Unusable("none of its pods is ready".to_owned()))
    }
}
