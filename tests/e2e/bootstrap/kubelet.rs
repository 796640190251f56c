//! A stand-in for a kubelet, which the real API server passes port-forwards on to. A pod's ports
//! are those of this host's loopback.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_util::task::AbortOnDropHandle;

use crate::support::kube::Kube;

const SERVICE: &str = "controller-service";

pub struct Kubelet {
    /// Its node's name too.
    pub namespace: String,
    /// The path of each request.
    pub paths: Arc<Mutex<Vec<String>>>,
    connections: Arc<Mutex<JoinSet<()>>>,
    _listener: AbortOnDropHandle<()>,
}

impl Kubelet {
    /// Makes a node, and a namespace with a service that has no pod yet.
    pub async fn start(kube: &Kube) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let namespace = kube.namespace().await;
        let node = kube.create("/api/v1/nodes", &namespace, json!({})).await;
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr().unwrap().port()}},
        });
        kube.set_status(&node, status).await;
        let service =
            json!({"spec": {"selector": {"app": "controller"}, "ports": [{"port": 17070}]}});
        kube.create(&format!("/api/v1/namespaces/{namespace}/services"), SERVICE, service).await;

        let (paths, connections) = (Arc::default(), Arc::new(Mutex::new(JoinSet::new())));
        let (seen, open, tls) = (Arc::clone(&paths), connections.clone(), acceptor());
        let listening = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let forwarding = forward(tls.clone(), stream, Arc::clone(&seen));
                open.lock().spawn(async { forwarding.await.unwrap_or_default() });
            }
        });
        Self { namespace, paths, connections, _listener: AbortOnDropHandle::new(listening) }
    }

    /// Gives the pod's path.
    pub async fn add_pod(&self, kube: &Kube, name: &str, ready: &str) -> String {
        let pod = json!({"metadata": {"labels": {"app": "controller"}}, "spec": {
            "nodeName": self.namespace,
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "api-server", "image": "none"}],
        }});
        let path =
            kube.create(&format!("/api/v1/namespaces/{}/pods", self.namespace), name, pod).await;
        kube.set_status(&path, json!({"conditions": [{"type": "Ready", "status": ready}]})).await;
        path
    }

    /// A client store's `proxy-config`, but for the port. Its account may do only what Juju's may.
    pub async fn proxy_config(&self, kube: &Kube) -> Value {
        let namespace = &self.namespace;
        let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}");
        let rule = |resource: &str, verbs: &[&str]| json!({"apiGroups": [""], "resources": [resource], "verbs": verbs});
        let rules = [
            rule("pods", &["list", "get", "watch"]),
            rule("services", &["get"]),
            rule("pods/portforward", &["create", "get"]),
        ];
        kube.create(&format!("{rbac}/roles"), "proxy", json!({"rules": rules})).await;
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "proxy"},
            "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}],
        });
        kube.create(&format!("{rbac}/rolebindings"), "proxy", binding).await;
        let tokens = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default/token");
        let issued = kube.request("POST", &tokens, &json!({"spec": {}})).await.unwrap();

        let server = kube.kubeconfig_json()["clusters"][0]["cluster"].take();
        let authority =
            BASE64_STANDARD.decode(server["certificate-authority-data"].as_str().unwrap());
        json!({"type": "kubernetes-port-forward", "config": {
            "api-host": server["server"],
            "ca-cert": String::from_utf8(authority.unwrap()).unwrap(),
            "namespace": namespace,
            "service": SERVICE,
            "service-account-token": serde_json::from_str::<Value>(&issued).unwrap()["status"]["token"],
        }})
    }

    pub async fn cut_connections(&self) {
        let mut connections = std::mem::take(&mut *self.connections.lock());
        connections.shutdown().await;
    }
}

/// The API server was given no CA for kubelets, so it accepts any certificate.
fn acceptor() -> TlsAcceptor {
    let made = rcgen::generate_simple_self_signed(["kubelet".to_owned()]).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into());
    Arc::new(config.unwrap()).into()
}

async fn forward(
    tls: TlsAcceptor,
    stream: TcpStream,
    paths: Arc<Mutex<Vec<String>>>,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let mut port = 0_u16;
    #[allow(clippy::result_large_err, reason = "the library sets the type")]
    let greet = |request: &Request, mut response: Response| {
        paths.lock().push(request.uri().path().to_owned());
        port = request.uri().query().unwrap().strip_prefix("port=").unwrap().parse().unwrap();
        // A kubelet forwards ports in this one version, whatever else it is offered.
        let protocol = "v4.channel.k8s.io";
        let offered = request.headers()["sec-websocket-protocol"].to_str().unwrap();
        assert!(offered.split(',').any(|offer| offer.trim() == protocol), "{offered}");
        response.headers_mut().insert("sec-websocket-protocol", protocol.parse().unwrap());
        Ok(response)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(tls.accept(stream).await?, greet).await?;
    let frame = |channel: u8, data: &[u8]| Message::binary([&[channel], data].concat());
    for channel in [0, 1] {
        socket.send(frame(channel, &port.to_le_bytes())).await?;
    }
    let mut pod = match TcpStream::connect(("127.0.0.1", port)).await {
        Ok(pod) => pod,
        Err(error) => {
            socket
                .send(frame(1, format!("error forwarding port {port}: {error}").as_bytes()))
                .await?;
            while socket.next().await.transpose()?.is_some() {}
            return Ok(());
        }
    };
    pod.set_nodelay(true)?;
    let mut buffer = vec![0; 32 << 10];
    loop {
        tokio::select! {
            message = socket.next() => match message.transpose()? {
                Some(Message::Binary(data)) if data[0] == 0 => pod.write_all(&data[1..]).await?,
                _ => return Ok(()),
            },
            count = pod.read(&mut buffer) => match count? {
                0 => return Ok(socket.close(None).await?),
                count => socket.send(frame(0, &buffer[..count])).await?,
            },
        }
    }
}
