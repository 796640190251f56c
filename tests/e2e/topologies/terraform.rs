//! The Terraform adaptor. Only `real` runs the real tool; the others run `scripted_tofu.py`.

mod life_cycle;
mod real;
mod refusals;

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::{request, server_with};
use crate::support::{Server, merged};

const SECRET_KEY: &str = "the-operators-secret";
const STATE: &str = "terraform.tfstate";
const COUNTS: &str = "terraform.tfvars.json";
/// Nothing listens there.
const ENDPOINT: &str = "http://127.0.0.1:1";

/// A server that may deploy to ec2.
struct Site {
    server: Server,
    folder: TempDir,
    _config: NamedTempFile,
}

impl Site {
    /// `changes` go on top of the adaptor's settings.
    async fn new(changes: Value) -> Self {
        let folder = TempDir::new().unwrap();
        let at = |name| folder.path().join(name);
        let script = "tests/e2e/topologies/terraform/scripted_tofu.py";
        symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join(script), at("tofu")).unwrap();
        let keys = json!({"accesskey": "dummy", "secretkey": SECRET_KEY});
        let credentials = json!({"resource": [{"type": "ec2", "auth_data": keys}]});
        fs::write(at("auth_data.yaml"), credentials.to_string()).unwrap();
        fs::write(at("calls.jsonl"), "").unwrap();
        let settings = json!({
            "executable": at("tofu"),
            "folder": at("work"),
            "credentials": at("auth_data.yaml"),
            "clouds": {"ec2": {"endpoints": [ENDPOINT]}},
        });
        let topologies = json!({"adaptors": {"terraform": merged(settings, changes)}});
        let (server, _config) = server_with(topologies, &[]).await;
        Self { server, folder, _config }
    }

    fn work(&self, application: &str) -> PathBuf {
        self.folder.path().join("work").join(application)
    }

    fn read(&self, application: &str, file: &str) -> Value {
        serde_json::from_slice(&fs::read(self.work(application).join(file)).unwrap()).unwrap()
    }

    /// As Policy Keeper does.
    fn scale(&self, application: &str, keys: &[&str]) {
        let counts = json!({"worker": keys}).to_string();
        fs::write(self.work(application).join(COUNTS), counts).unwrap();
    }

    /// Tells the stand-in how to end each command from now on: `fail` or `hang`.
    fn script(&self, endings: Value) {
        fs::write(self.folder.path().join("script.json"), endings.to_string()).unwrap();
    }

    fn calls(&self) -> Vec<Value> {
        let calls = fs::read_to_string(self.folder.path().join("calls.jsonl")).unwrap();
        calls.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The ids of an application's machines.
    async fn machines(&self, application: &str) -> Vec<String> {
        let reply = self.call("QueryTopology", json!({"name": application})).await;
        let nodes = reply["nodes"].as_array().unwrap().iter();
        nodes.map(|node| node["id"].as_str().unwrap().to_owned()).collect()
    }
}

impl Deref for Site {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

/// A request for at least so many EC2 machines, with these inputs.
fn workers(application: &str, least: u32, inputs: Value) -> Value {
    let worker = json!({
        "type": "tosca.nodes.MiCADO.EC2.Compute",
        "properties": {"region_name": "eu-west-2", "image_id": "ami-12345678", "instance_type": "t2.small"},
        "capabilities": {"scalable": {"properties": {"min_instances": least, "max_instances": 9}}},
        "interfaces": {"Terraform": {"create": {"inputs": inputs}}},
    });
    let outputs = json!({"addresses": {"value": {"get_attribute": ["worker", "private_ips"]}}});
    request(application, json!({"node_templates": {"worker": worker}, "outputs": outputs}))
}
