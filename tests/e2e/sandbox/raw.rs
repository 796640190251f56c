//! The least that speaks to a controller. It shares nothing with the product's client.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::{SinkExt, StreamExt};
use http::header::COOKIE;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha384};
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
/// How many times a wait looks before its patience is spent.
const POLLS: u32 = 3000;

/// What a client store says about its controller.
#[derive(Clone)]
pub struct Target {
    pub user: String,
    /// Empty where the store has a cookie.
    pub password: String,
    /// As `name=value`.
    pub cookie: Option<String>,
    /// How long to wait for a reply or a state.
    pub patience: Duration,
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
            serde_yaml::from_str::<Value>(&text).unwrap()
        };
        let (controllers, accounts) = (read("controllers.yaml"), read("accounts.yaml"));
        let name = text(&controllers["current-controller"]);
        let (controller, account) =
            (&controllers["controllers"][&name], &accounts["controllers"][&name]);
        let jar = std::fs::read(juju_data.join(format!("cookies/{name}.json"))).unwrap_or_default();
        let jar: Value = serde_json::from_slice(&jar).unwrap_or_default();
        Self {
            user: text(&account["user"]),
            password: account["password"].as_str().unwrap_or_default().to_owned(),
            cookie: jar.get(0).map(|it| format!("{}={}", text(&it["Name"]), text(&it["Value"]))),
            patience: PATIENCE,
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
        // Only the debug log reads these.
        request.headers_mut().insert("Authorization", self.authorization().parse().unwrap());
        request.headers_mut().extend(self.cookie.iter().map(|it| (COOKIE, it.parse().unwrap())));
        let (stream, _) = tokio_tungstenite::client_async(request, stream).await.unwrap();
        Socket { login: Value::Null, target: self.clone(), stream, last_id: 0 }
    }

    pub async fn log_in(&self, path: &str) -> Socket {
        let mut socket = self.open(path).await;
        socket.login = socket.ok("Admin.Login", self.credentials()).await;
        socket
    }

    pub fn credentials(&self) -> Value {
        let macaroons = self.cookie.iter().map(|cookie| {
            let encoded = cookie.split_once('=').unwrap().1;
            serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
        });
        json!({
            "auth-tag": format!("user-{}", self.user),
            "credentials": self.password,
            "macaroons": Value::from_iter(macaroons),
            // The one version that every series takes.
            "client-version": "3.0.0",
        })
    }

    /// Creates the model `test`, and gives a socket to the controller and one to the model.
    pub async fn with_model(&self) -> (Socket, Socket) {
        let mut controller = self.log_in("/api").await;
        let model = controller.new_model(json!({"name": "test"})).await;
        (controller, model)
    }

    pub async fn upload(&self, method: &str, path: &str, zip: &[u8]) -> http::Response<Value> {
        let object = path.rsplit('/').next().and_then(|object| object.rsplit_once('-'));
        let url = format!("local:{}-0", object.map_or("charm", |(name, _)| name));
        let headers = [("Content-Type", "application/zip"), ("Juju-Curl", &url)];
        self.request(method, path, &headers, zip).await
    }

    pub fn authorization(&self) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(format!("user-{}:{}", self.user, self.password)))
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
        let request = self.cookie.iter().fold(request, |request, it| request.header(COOKIE, it));
        let request = (headers.iter())
            .fold(request, |request, (name, value)| request.header(*name, *value))
            .header("Host", &self.address)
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

    /// From a controller socket. Gives the whole reply.
    pub async fn try_new_model(&mut self, mut model: Value) -> Value {
        let owner = text(&self.login["user-info"]["identity"]);
        match self.version_of("ModelManager") {
            Some(11) => model["qualifier"] = json!(owner["user-".len()..]),
            _ => model["owner-tag"] = json!(owner),
        }
        self.call("ModelManager.CreateModel", model).await
    }

    /// From a controller socket, creates a model and logs in to it.
    pub async fn new_model(&mut self, model: Value) -> Socket {
        let reply = self.try_new_model(model).await;
        assert!(reply.get("error").is_none(), "{reply}");
        let uuid = text(&reply["response"]["uuid"]);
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
        loop {
            let next = tokio::time::timeout(self.target.patience, self.stream.next());
            match next.await.unwrap()?.ok()? {
                Message::Ping(_) => {}
                message => return serde_json::from_slice(&message.into_data()).ok(),
            }
        }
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
    pub async fn until(
        &mut self,
        method: &str,
        params: Value,
        done: impl Fn(&Value) -> bool,
    ) -> Value {
        let deadline = tokio::time::Instant::now() + self.target.patience;
        loop {
            let response = self.ok(method, params.clone()).await;
            if done(&response) {
                return response;
            }
            assert!(tokio::time::Instant::now() < deadline, "{method} stayed at {response:#}");
            tokio::time::sleep(self.target.patience / POLLS).await;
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

    /// What the unit's agent has said, oldest first: its message, or else its status.
    pub async fn agent_history(&mut self, unit: &str) -> Vec<String> {
        let found = self.first("Client.StatusHistory", history_request(unit, "juju-unit")).await;
        let statuses = found["history"]["statuses"].as_array().unwrap().iter();
        statuses.map(|it| text(&it[if it["info"] == "" { "status" } else { "info" }])).collect()
    }

    /// Waits until the agent is idle, and has run the hook that many times in all.
    pub async fn until_hook_ran(&mut self, unit: &str, hook: &str, times: usize) {
        let running = format!("running {hook} hook");
        let has_run = |found: &Value| {
            let Some(statuses) = found["results"][0]["history"]["statuses"].as_array() else {
                return false;
            };
            statuses.iter().filter(|it| text(&it["info"]).starts_with(&running)).count() >= times
                && statuses.last().is_some_and(|last| last["status"] == "idle")
        };
        self.until("Client.StatusHistory", history_request(unit, "juju-unit"), has_run).await;
    }

    pub async fn configure(&mut self, application: &str, config: Value) -> Value {
        let args = json!({"Args": [{"application": application, "config": config}]});
        self.first("Application.SetConfigs", args).await
    }

    /// `resource` is written `application/name`.
    pub async fn upload_resource(
        &self,
        resource: &str,
        pending_id: &str,
        content: &str,
    ) -> http::Response<Value> {
        let (uuid, (application, name)) = (self.model_uuid(), resource.split_once('/').unwrap());
        let path = format!(
            "/model/{uuid}/applications/{application}/resources/{name}?pendingid={pending_id}"
        );
        let headers = [
            ("Content-Type", "application/octet-stream"),
            ("Content-Sha384", &hex::encode(Sha384::digest(content))),
            ("Content-Disposition", &format!("form-data; filename=\"{name}.txt\"")),
        ];
        self.target.request("PUT", &path, &headers, content.as_bytes()).await
    }

    pub async fn task_when(&mut self, tag: &str, status: &str) -> Value {
        let params = json!({"entities": [{"tag": tag}]});
        let results =
            self.until("Action.Actions", params, |it| it["results"][0]["status"] == status);
        results.await["results"][0].take()
    }

    /// Uploads a charm from `tests/charms`, and gives its URL.
    pub async fn add_charm(&self, charm: &str) -> String {
        self.add_archive(charm, &pack(charm)).await
    }

    pub async fn add_archive(&self, charm: &str, zip: &[u8]) -> String {
        if text(&self.login["server-version"]).starts_with("2.9") {
            let path = format!("/model/{}/charms?series=noble", self.model_uuid());
            return text(&self.target.upload("POST", &path, zip).await.body()["charm-url"]);
        }
        let response = self.target.upload("PUT", &self.put_path(charm, zip), zip).await;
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

pub fn history_request(unit: &str, kind: &str) -> Value {
    let tag = format!("unit-{}", unit.replace('/', "-"));
    json!({"requests": [{"historyKind": kind, "tag": tag, "filter": {"size": 1000}}]})
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

pub fn pack(charm: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(zip_of_folder(&charm_folder(charm))).unwrap()
}
