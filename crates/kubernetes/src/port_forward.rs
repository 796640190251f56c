//! A stream of bytes to a port of a service's pod, through the API server and the pod's kubelet.

use std::future::ready;
use std::io;

use bytes::Bytes;
use futures::{SinkExt, StreamExt, TryStreamExt};
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::Api;
use kube::api::ListParams;
use kube::client::Body;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::OnceCell;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use super::inspection::ControllerPod;
use super::{Cluster, Credentials, Error, limited};

/// Each message starts with its channel's number. The first on each channel only names the port.
const PROTOCOL: &str = "v4.channel.k8s.io";
const DATA_CHANNEL: u8 = 0;
const PORT_BYTES: usize = 2;
const MAX_REFUSAL_BYTES: usize = 64 << 10;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

/// Where a port-forward leads. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ServicePort {
    pub credentials: Credentials,
    pub namespace: String,
    pub service: String,
    /// The pod's own.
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
        let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}/portforward?ports={port}");
        let (sink, stream) = cluster.websocket(&path).await?.split();

        let mut announced = [false; 2];
        let incoming = (stream.map_err(io::Error::other))
            .try_filter_map(move |message| ready(unframe(message, &mut announced)));
        let outgoing = sink.sink_map_err(io::Error::other).with(|data: Bytes| {
            ready(io::Result::Ok(Message::binary([&[DATA_CHANNEL], &*data].concat())))
        });
        Ok(tokio::io::join(
            StreamReader::new(incoming),
            SinkWriter::new(CopyToBytes::new(outgoing)),
        ))
    }
}

impl Cluster {
    async fn ready_pod(&self, namespace: &str, service: &str) -> Result<String, Error> {
        let services = Api::<Service>::namespaced(self.client.clone(), namespace);
        let selector = limited(services.get(service)).await?.spec.and_then(|spec| spec.selector);
        let labels = selector.iter().flatten().map(|(key, value)| format!("{key}={value}"));
        let labels = Vec::from_iter(labels).join(",");
        if labels.is_empty() {
            return Err(Error::Unusable("the service selects no pods".to_owned()));
        }
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let pods = limited(pods.list(&ListParams::default().labels(&labels))).await?.into_iter();
        let staying = pods.filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let ready = staying.map(ControllerPod::from).find(|pod| pod.ready);
        ready.map(|pod| pod.name).ok_or(Error::Unusable("none of its pods is ready".to_owned()))
    }

    async fn websocket(&self, path: &str) -> Result<Socket, Error> {
        let request = Request::get(path)
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key())
            .header(header::SEC_WEBSOCKET_PROTOCOL, PROTOCOL)
            .body(Body::empty())
            .map_err(|error| Error::Unusable(error.to_string()))?;
        let response = limited(self.client.send(request)).await?;
        let status = response.status();
        if status != StatusCode::SWITCHING_PROTOCOLS {
            let body = Limited::new(response.into_body(), MAX_REFUSAL_BYTES).collect().await;
            let body = body.map(|body| body.to_bytes()).unwrap_or_default();
            return Err(match serde_json::from_slice::<kube::core::Status>(&body) {
                Ok(refusal) => refusal.into(),
                Err(_) => Error::Refused { status, message: "it opened no websocket".to_owned() },
            });
        }
        let upgraded = hyper::upgrade::on(response).await.map_err(kube::Error::HyperError)?;
        Ok(Socket::from_raw_socket(TokioIo::new(upgraded), Role::Client, None).await)
    }
}

/// Gives a message's data, if it has any. What comes on the other channel is the kubelet's error.
fn unframe(message: Message, announced: &mut [bool; 2]) -> io::Result<Option<Bytes>> {
    let Message::Binary(frame) = message else { return Ok(None) };
    let Some(&channel) = frame.first() else { return Ok(None) };
    let is_data = channel == DATA_CHANNEL;
    let is_first = !std::mem::replace(&mut announced[usize::from(is_data)], true);
    let content = frame.slice(frame.len().min(if is_first { 1 + PORT_BYTES } else { 1 })..);
    match (content.is_empty(), is_data) {
        (true, _) => Ok(None),
        (false, true) => Ok(Some(content)),
        (false, false) => {
            Err(io::Error::other(format!("{:.500}", String::from_utf8_lossy(&content))))
        }
    }
}
