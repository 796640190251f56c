//! Occopus, Policy Keeper and the security service on one loopback port, and scripts for Occopus's
//! commands. Like the real ones, they send most errors as HTTP 200.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

const IMPORT: &str = r#"echo import >>"$DATA/calls"; cp "$1" "$DATA/definitions"; echo imported"#;
const BUILD: &str = r#"echo "build $1 $3 $4" >>"$DATA/calls"; cp "$2" "$DATA/built/$4""#;

pub struct StandIns {
    pub origin: String,
    state: Arc<Mutex<State>>,
    _listener: AbortOnDropHandle<()>,
}

pub struct State {
    pub policy: Option<String>,
    pub secrets: BTreeMap<String, String>,
    pub attached: BTreeSet<String>,
    /// What the scripts share with the service, as the real ones do through Redis.
    data: TempDir,
    mishaps: BTreeMap<String, Mishap>,
}

pub enum Mishap {
    /// This answer, and no effect.
    Answer(u16, Value),
    /// No effect, and no answer.
    Ignored,
    /// Its effect, and no answer.
    AnswerLost,
}

impl StandIns {
    pub async fn start() -> Self {
        let data = TempDir::new().unwrap();
        fs::create_dir(data.path().join("built")).unwrap();
        let (policy, secrets, attached, mishaps) = Default::default();
        let state = Arc::new(Mutex::new(State { policy, secrets, attached, data, mishaps }));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let shared = state.clone();
        let listen = async move {
            let mut connections = JoinSet::new();
            while let Ok((tcp, _)) = listener.accept().await {
                let state = shared.clone();
                let service = service_fn(move |request| serve(request, state.clone()));
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(tcp), service));
            }
        };
        Self { origin, state, _listener: AbortOnDropHandle::new(tokio::spawn(listen)) }
    }

    /// An endpoint for templates to name. A call to it would show among the others.
    pub fn cloud(&self) -> String {
        format!("{}/cloud", self.origin)
    }

    /// The `adaptors` of a server that uses all three.
    pub fn settings(&self) -> Value {
        let data = self.state().data.path().to_owned();
        json!({
            "security": {"url": self.origin},
            "policy_keeper": {"url": format!("{}/", self.origin)},
            "occopus": {
                "url": self.origin,
                "import_command": ["/bin/sh", "-c", IMPORT, "import"],
                "build_command": ["/bin/sh", "-c", BUILD, "build", "--parallelize"],
                "environment": {"DATA": data},
                "allowed_endpoints": [self.cloud()],
            },
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// For the next such call, as in `POST /policy/start`.
    pub fn arrange(&self, call: &str, mishap: Mishap) {
        self.state().mishaps.insert(call.to_owned(), mishap);
    }

    pub fn has_had_its_mishaps(&self) -> bool {
        self.state().mishaps.is_empty()
    }

    /// The requests and commands since this or [`Self::changes`] was last called.
    pub fn calls(&self) -> Vec<String> {
        let state = self.state();
        let calls = state.file("calls");
        fs::write(state.data.path().join("calls"), "").unwrap();
        calls.lines().map(str::to_owned).collect()
    }

    pub fn changes(&self) -> Vec<String> {
        self.calls().into_iter().filter(|call| !call.starts_with("GET ")).collect()
    }
}

/// An error as these services send it.
pub fn refusal(reason: &str) -> Value {
    json!({"status_code": 400, "reason": reason, "message": ""})
}

async fn serve(
    request: Request<Incoming>,
    state: Arc<Mutex<State>>,
) -> hyper::Result<Response<Full<Bytes>>> {
    let call = format!("{} {}", request.method(), request.uri());
    let media_type =
        request.headers().get("content-type").map(|it| it.to_str().unwrap().to_owned());
    let body = String::from_utf8(request.into_body().collect().await?.to_bytes().into()).unwrap();
    let answer = state.lock().receive(&call, &media_type.unwrap_or_default(), body);
    let Some((status, body)) = answer else { return std::future::pending().await };
    let text = body.as_str().map_or_else(|| body.to_string(), str::to_owned);
    Ok(Response::builder().status(status).body(text.into()).unwrap())
}

impl State {
    /// `definitions` is the last import, and `built/ID` the last build of an infrastructure.
    pub fn file(&self, name: &str) -> String {
        fs::read_to_string(self.data.path().join(name)).unwrap_or_default()
    }

    pub fn infrastructures(&self) -> Vec<String> {
        let files = fs::read_dir(self.data.path().join("built")).unwrap();
        let ids = files.map(|file| file.unwrap().file_name().into_string().unwrap());
        Vec::from_iter(BTreeSet::from_iter(ids))
    }

    pub fn add_infrastructure(&self, id: &str) {
        fs::write(self.data.path().join("built").join(id), "nodes: []").unwrap();
    }

    fn receive(&mut self, call: &str, media_type: &str, body: String) -> Option<(u16, Value)> {
        append(&self.data.path().join("calls"), call);
        match self.mishaps.remove(call) {
            None => Some(self.act(call, media_type, body)),
            Some(Mishap::Answer(status, body)) => Some((status, body)),
            Some(Mishap::Ignored) => None,
            Some(Mishap::AnswerLost) => {
                self.act(call, media_type, body);
                None
            }
        }
    }

    fn act(&mut self, call: &str, media_type: &str, body: String) -> (u16, Value) {
        let words: Vec<&str> = call.split('/').map(str::trim).collect();
        match words[..] {
            ["POST", "policy", "start"] if self.policy.is_some() => {
                (200, refusal("a policy is running already"))
            }
            ["POST", "policy", "start"] if media_type == "application/x-yaml" => {
                self.policy = Some(body);
                (200, json!({"response": "OK"}))
            }
            ["POST", "policy", "stop"] => {
                self.policy = None;
                (200, json!({"response": "OK"}))
            }
            ["POST", "v1.0", "appsecrets"] if media_type == "application/json" => {
                let mut secret: BTreeMap<String, String> = serde_json::from_str(&body).unwrap();
                self.secrets.extend(secret.remove("name").zip(secret.remove("value")));
                (201, json!({}))
            }
            ["GET", "v1.0", "appsecrets", name] => {
                self.secrets.get(name).map_or((404, json!({})), |value| (200, json!(value)))
            }
            ["DELETE", "v1.0", "appsecrets", name] => {
                self.secrets.remove(name);
                (200, json!({}))
            }
            ["GET", "infrastructures", ""] => {
                (200, json!({"infrastuctures": self.infrastructures()}))
            }
            [method, "infrastructures", id, ref action @ ..] => {
                (200, self.maintain(method, id, action))
            }
            _ => (404, json!({})),
        }
    }

    fn maintain(&mut self, method: &str, id: &str, action: &[&str]) -> Value {
        let file = self.data.path().join("built").join(id);
        let Ok(description) = fs::read_to_string(&file) else { return refusal("unknown id") };
        let is_done = match (method, action) {
            ("GET", []) => return report(&description),
            ("POST", ["attach"]) => self.attached.insert(id.to_owned()),
            ("POST", ["detach"]) => self.attached.remove(id),
            ("DELETE", []) => {
                self.attached.remove(id);
                fs::remove_file(file).is_ok()
            }
            _ => false,
        };
        if is_done { json!({"infraid": id}) } else { refusal("it is in that state already") }
    }
}

/// One machine for each node.
fn report(description: &str) -> Value {
    let description: Value = serde_yaml::from_str(description).unwrap();
    let names = description["nodes"].as_array().unwrap().iter();
    let nodes = names.map(|node| node["name"].as_str().unwrap()).map(|name| {
        let machine = json!({"resource_address": "127.0.0.1", "state": "ready"});
        (name, json!({"instances": {format!("{name}-1"): machine}, "scaling": {"target": 1}}))
    });
    nodes.collect()
}

fn append(file: &Path, line: &str) {
    let mut file = fs::File::options().create(true).append(true).open(file).unwrap();
    std::io::Write::write_all(&mut file, format!("{line}\n").as_bytes()).unwrap();
}
