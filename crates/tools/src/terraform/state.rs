//! What is read from a state file. The file itself is always copied whole.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Where the providers keep a machine's status and its addresses.
const STATUSES: [&str; 4] = ["/instance_state", "/power_state", "/current_status", "/state"];
const ADDRESSES: [&str; 7] = [
    "/private_ip",
    "/public_ip",
    "/access_ip_v4",
    "/private_ip_address",
    "/public_ip_address",
    "/network_interface/0/network_ip",
    "/network_interface/0/access_config/0/nat_ip",
];

#[derive(Default, Deserialize)]
pub struct State {
    lineage: String,
    serial: u64,
    #[serde(default)]
    outputs: BTreeMap<String, Output>,
    #[serde(default)]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Output {
    value: Value,
}

#[derive(Deserialize)]
struct Resource {
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(default)]
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
pub struct Instance {
    #[serde(default)]
    attributes: Value,
    #[serde(default)]
    index_key: Value,
}

/// One instance of a resource. The fields are named as in the tool's messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub resource_type: String,
    pub resource_name: String,
    pub resource_key: Option<String>,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.resource_type, self.resource_name)?;
        self.resource_key.iter().try_for_each(|key| write!(f, "[{}]", Value::from(key.as_str())))
    }
}

impl State {
    pub const FILE: &str = "terraform.tfstate";

    /// Returns `None` for a file that is empty or half written.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// Whether this state is `other`, or a later version of it.
    pub fn continues(&self, other: &Self) -> bool {
        self.lineage == other.lineage && self.serial >= other.serial
    }

    pub fn is_empty(&self) -> bool {
        self.made().next().is_none()
    }

    pub fn uses(&self, provider: &str) -> bool {
        self.made().any(|resource| resource.kind.split('_').next() == Some(provider))
    }

    pub fn id_at(&self, address: &Address) -> Option<String> {
        let Address { resource_type, resource_name, resource_key } = address;
        let resource =
            self.made().find(|it| it.kind == *resource_type && it.name == *resource_name)?;
        resource
            .instances
            .iter()
            .find(|it| it.index_key.as_str() == resource_key.as_deref())
            .map(Instance::id)
    }

    /// The machine instances, each with its resource's name.
    pub fn machines(&self) -> impl Iterator<Item = (&str, &Instance)> {
        let endings = ["_instance", "_instance_v2", "_virtual_machine"];
        let machines = self
            .made()
            .filter(move |resource| endings.iter().any(|end| resource.kind.ends_with(end)));
        machines.flat_map(|resource| {
            resource.instances.iter().map(|instance| (resource.name.as_str(), instance))
        })
    }

    /// The outputs whose values are maps.
    pub fn outputs(&self) -> BTreeMap<String, Map<String, Value>> {
        let outputs = self.outputs.iter();
        outputs
            .filter_map(|(name, output)| Some((name.clone(), output.value.as_object()?.clone())))
            .collect()
    }

    fn made(&self) -> impl Iterator<Item = &Resource> {
        self.resources
            .iter()
            .filter(|resource| resource.mode == "managed" && !resource.instances.is_empty())
    }
}

impl Instance {
    pub fn id(&self) -> String {
        self.text("/id").unwrap_or_default()
    }

    pub fn status(&self) -> String {
        STATUSES.iter().find_map(|pointer| self.text(pointer)).unwrap_or_default()
    }

    pub fn addresses(&self) -> Vec<String> {
        ADDRESSES.iter().filter_map(|pointer| self.text(pointer)).collect()
    }

    fn text(&self, pointer: &str) -> Option<String> {
        self.attributes
            .pointer(pointer)?
            .as_str()
            .filter(|text| !text.is_empty())
            .map(str::to_owned)
    }
}
