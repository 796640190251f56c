//! TOSCA applications.

mod cases;
mod kubernetes;
mod life_cycle;
mod parsing;
pub mod peers;
mod terraform;

use std::fs;

use serde_json::{Value, json};

use crate::support::Server;

/// A server whose configuration has this `topologies` section.
async fn server_with(topologies: Value, flags: &[&str]) -> (Server, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({"topologies": topologies}).to_string()).unwrap();
    let config = ["--config", file.path().to_str().unwrap()];
    (Server::start(&[&config, flags].concat()).await, file)
}

/// A request whose template is this `topology_template`, with the example's types.
pub fn request(name: &str, topology: Value) -> Value {
    let template = json!({
        "tosca_definitions_version": "tosca_simple_yaml_1_3",
        "imports": ["types.yaml"],
        "topology_template": topology,
    });
    let types = include_bytes!("../../examples/topology/types.yaml");
    let types = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, types);
    json!({"name": name, "template": {"yaml": template.to_string(), "files": {"types.yaml": {"data": types}}}})
}
