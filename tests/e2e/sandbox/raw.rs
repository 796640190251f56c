//! The least that speaks to a controller. It shares nothing with the product's client.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::{SinkExt, StreamExt};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::support::sandbox::Sandbox;
use crate::support::{charm_folder, zip_of_folder};

pub const BOTH_SERIES: [&str; 2] = ["3.6", "4.0"];
pub const ALL_SERIES: [&str; 3] = ["2.9", "3.6", "4.0"];
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What a client store says about its controller.
#[derive(Clone)]
pub struct Target {
    pub password: String,
    pub address: String,
    pub authority: String,
}

pub struct Socket {
    pub login: Value,
    pub target: Target,
    stream: WebSocketStream<TlsStream<TcpStream>>,
    last_id: u64,
}

impl Target {
    pub fn of(juju_data: &Path) -> Self {
        let read = |name| {
            let text = std::fs::read_to_string(juju_data.join(name)).unwrap();
            serde_yaml::from_str::<Value>(&text).unwrap()["controllers"]["sandbox"].take()
        };
        let (controller, account) = (read("controllers.yaml"), read("accounts.yaml"));
        Self {
            password: text(&account["password"]),
            address: text(&controller["api-endpoints"][0]),
            authority: text(&controller["ca-cert"]),
        }
    }

    pub async fn dial(&self, server_name: &'static str) -> io::Result<TlsStream<TcpStream>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.authority.as_bytes()).unwrap()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let stream = TcpStream::connect(&self.address).await?;
        TlsConnector::from(Arc::new(config)).connect(server_name.try_into().unwrap(), stream).await
    }

    /// Opens a socket without logging in.
    pub async fn open(&self, path: &str) -> Socket {
        let stream = self.dial("juju-apiserver").await.unwrap();
        let mut request = format!("wss://{}{path}", self.address).into_client_request().unwrap();
        // Only the debug log reads it.
        request.headers_mut().insert("Authorization", self.authorization().parse().unwrap());
        let (stream, _) = tokio_tungstenite::client_async(request, stream).await.unwrap();
        Socket { login: Value::Null, target: self.clone(), stream, last_id: 0 }
    }

    pub async fn log_in(&self, path: &str) -> Socket {
        let mut socket = self.open(path).await;
        let credentials = json!({"auth-tag": "user-admin", "credentials": self.password});
        socket.login = socket.ok("Admin.Login", credentials).await;
        socket
    }

    /// Creates the model `test`, and gives a socket to the controller and one to the model.
    pub async fn with_model(&self) -> (Socket, Socket) {
        let mut controller = self.log_in("/api").await;
        let model = controller.new_model(json!({"name": "test"})).await;
        (controller, model)
    }

    pub async fn upload(&self, method: &str, path: &str, zip: &[u8]) -> http::Response<Value> {
        let headers = [("Content-Type", "application/zip"), ("Juju-Curl", "local:charm-0")];
        self.request(method, path, &headers, zip).await
    }

    pub fn authorization(&self) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(format!("user-admin:{}", self.password)))
    }

    pub async fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> http::Response<Value> {
        let stream = TokioIo::new(self.dial("juju-apiserver").await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        let request = http::Request::builder().method(method).uri(path);
        let request = (headers.iter())
            .fold(request, |request, (name, value)| request.header(*name, *value))
            .header("Authorization", self.authorization())
            .body(http_body_util::Full::new(bytes::Bytes::copy_from_slice(body)));
        let (head, body) = sender.send_request(request.unwrap()).await.unwrap().into_parts();
        let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes());
        http::Response::from_parts(head, body.unwrap_or_default())
    }
}

/// A sandbox with the model `test`, a socket to the controller, and one to the model.
pub async fn start(series: &str) -> (Sandbox, Socket, Socket) {
    let sandbox = Sandbox::start(series).await;
    let (controller, model) = Target::of(sandbox.juju_data()).with_model().await;
    (sandbox, controller, model)
}

impl Socket {
    pub fn model_uuid(&self) -> String {
        text(&self.login["model-tag"])["model-".len()..].to_owned()
    }

    /// From a controller socket, creates a model and logs in to it.
    pub async fn new_model(&mut self, mut model: Value) -> Socket {
        match self.version_of("ModelManager") {
            Some(11) => model["qualifier"] = json!("admin"),
            _ => model["owner-tag"] = json!("user-admin"),
        }
        let uuid = text(&self.ok("ModelManager.CreateModel", model).await["uuid"]);
        self.target.log_in(&format!("/model/{uuid}/api")).await
    }

    pub async fn kubernetes_model(&mut self) -> Socket {
        let (cloud, credential) = ("cloud-sandbox-k8s", "cloudcred-sandbox-k8s_admin_sandbox-k8s");
        self.new_model(json!({"name": "pods", "cloud-tag": cloud, "credential": credential})).await
    }

    pub async fn reopened(&self) -> Socket {
        self.target.log_in(&format!("/model/{}/api", self.model_uuid())).await
    }

    /// The highest version that the login advertised.
    pub fn version_of(&self, facade: &str) -> Option<u64> {
        let advertised =
            self.login["facades"].as_array()?.iter().find(|it| it["name"] == facade)?;
        advertised["versions"].as_array()?.iter().filter_map(Value::as_u64).max()
    }

    /// Sends a request with these further members, and returns its id.
    pub async fn send(&mut self, method: &str, mut envelope: Value) -> u64 {
        let (facade, method) = method.split_once('.').unwrap();
        self.last_id += 1;
        envelope["request-id"] = json!(self.last_id);
        envelope["type"] = json!(facade);
        envelope["request"] = json!(method);
        if envelope["version"].is_null() {
            envelope["version"] = json!(self.version_of(facade).unwrap_or(3));
        }
        self.stream.send(Message::text(envelope.to_string())).await.unwrap();
        self.last_id
    }

    /// Gives nothing once the socket has closed.
    pub async fn receive(&mut self) -> Option<Value> {
        let message = tokio::time::timeout(PATIENCE, self.stream.next()).await.unwrap()?.ok()?;
        serde_json::from_slice(&message.into_data()).ok()
    }

    /// Gives the whole reply.
    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, json!({"params": params})).await;
        self.receive().await.expect("the socket closed")
    }

    pub async fn ok(&mut self, method: &str, params: Value) -> Value {
        let mut reply = self.call(method, params).await;
        assert!(reply.get("error").is_none(), "{method}: {reply}");
        reply["response"].take()
    }

    /// Makes a bulk call, and gives its first result.
    pub async fn first(&mut self, method: &str, params: Value) -> Value {
        self.ok(method, params).await["results"][0].take()
    }

    /// Makes a bulk call with one tag, and gives its one result.
    pub async fn about(&mut self, method: &str, tag: &str) -> Value {
        self.first(method, json!({"entities": [{"tag": tag}]})).await
    }

    /// Polls, since 4.0 has nothing to watch.
    async fn until(&mut self, method: &str, params: Value, done: impl Fn(&Value) -> bool) -> Value {
        let deadline = tokio::time::Instant::now() + PATIENCE;
        loop {
            let response = self.ok(method, params.clone()).await;
            if done(&response) {
                return response;
            }
            assert!(tokio::time::Instant::now() < deadline, "{method} stayed at {response:#}");
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    pub async fn status_when(&mut self, done: impl Fn(&Value) -> bool) -> Value {
        self.until("Client.FullStatus", json!({}), done).await
    }

    pub async fn applications_when(&mut self, done: impl Fn(&Value) -> bool) -> Value {
        self.status_when(|it| done(&it["applications"])).await["applications"].take()
    }

    pub async fn unit_when_idle(&mut self, unit: &str, workload: &str) -> Value {
        let (application, _) = unit.split_once('/').unwrap();
        let applications = self.applications_when(|applications| {
            let unit = &applications[application]["units"][unit];
            unit["workload-status"]["status"] == workload
                && unit["agent-status"]["status"] == "idle"
        });
        applications.await[application]["units"][unit].take()
    }

    pub async fn task_when(&mut self, tag: &str, status: &str) -> Value {
        let params = json!({"entities": [{"tag": tag}]});
        let results =
            self.until("Action.Actions", params, |it| it["results"][0]["status"] == status);
        results.await["results"][0].take()
    }

    /// Uploads a charm from `tests/charms`, and gives its URL.
    pub async fn add_charm(&self, charm: &str) -> String {
        let zip = pack(charm);
        if text(&self.login["server-version"]).starts_with("2.9") {
            let path = format!("/model/{}/charms?series=noble", self.model_uuid());
            return text(&self.target.upload("POST", &path, &zip).await.body()["charm-url"]);
        }
        let response = self.target.upload("PUT", &self.put_path(charm, &zip), &zip).await;
        response.headers()["Juju-Curl"].to_str().unwrap().to_owned()
    }

    /// Deploys a charm from `tests/charms`, and gives the item's result.
    pub async fn try_deploy(&mut self, charm: &str, mut application: Value) -> Value {
        application["charm-url"] = json!(self.add_charm(charm).await);
        application["charm-origin"] =
            json!({"source": "local", "base": {"name": "ubuntu", "channel": "24.04"}});
        let params = json!({"applications": [application]});
        self.ok("Application.Deploy", params).await["results"][0].take()
    }

    pub async fn deploy(&mut self, charm: &str, name: &str, units: u32, config: Value) {
        let application = json!({"application": name, "num-units": units, "config": config});
        assert_eq!(self.try_deploy(charm, application).await, json!({}));
    }

    pub async fn deploy_placeholder(&mut self, name: &str, units: u32) {
        let params = json!({"Args": [{"CharmName": name, "num-units": units}]});
        let response = self.ok("Application.DeployFromRepository", params).await;
        assert_eq!(response["Results"][0]["Errors"], Value::Null);
    }

    /// Queues an action, and gives the task's tag.
    pub async fn enqueue(&mut self, receiver: &str, name: &str, parameters: Value) -> String {
        let action = json!({"receiver": receiver, "name": name, "parameters": parameters});
        let response = self.ok("Action.EnqueueOperation", json!({"actions": [action]})).await;
        text(&response["actions"][0]["action"]["tag"])
    }

    pub async fn run_script(&mut self, script: &str) -> String {
        self.enqueue("probe/leader", "run", json!({"script": script})).await
    }

    pub fn put_path(&self, name: &str, zip: &[u8]) -> String {
        let digest = hex::encode(Sha256::digest(zip));
        format!("/model-{}/charms/{name}-{}", self.model_uuid(), &digest[..7])
    }
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

pub fn pack(charm: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(zip_of_folder(&charm_folder(charm))).unwrap()
}
