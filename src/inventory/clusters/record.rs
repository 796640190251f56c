//! What the store remembers of a cluster.

use std::collections::BTreeMap;

use jiff::Timestamp;
use juju::{Controller, Credential};
use kubernetes::JujuAccount;
use serde::{Deserialize, Serialize};
use store::{Record, RecordKey};

use super::sources::{DEFAULT, Source};
use crate::caller::Scope;
use crate::engine::Claim;
use crate::failure::Failure;
use crate::proto::ClusterState;
use crate::{caller, proto};

pub const COLLECTION: &str = "clusters";

#[derive(Clone, Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    pub endpoint: String,
    pub source: Source,
    /// Stored before the account and cloud are made, so that neither is ever left without an owner.
    pub hosting: Option<Hosting>,
    pub state: State,
    pub changed_by: String,
    pub created_at: Timestamp,
}

/// A cluster's part as a controller's cloud, which has the cluster's name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hosting {
    pub controller: String,
    /// The id is random, so Kubernetes objects with it in their names can only be ours.
    pub account_id: String,
    pub storage_class: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Adding,
    Added,
    Removing,
    Incomplete,
}

pub struct ModelNeeds {
    pub credential_tag: String,
    pub settings: BTreeMap<String, String>,
}

pub fn key(name: &str) -> RecordKey {
    RecordKey { collection: COLLECTION.to_owned(), name: name.to_owned() }
}

pub fn lock(name: &str) -> String {
    format!("cluster {name}")
}

pub fn claim(name: &str) -> Result<Claim, Failure> {
    if name == DEFAULT {
        let problem = "`default` is kept for the server's --kubeconfig, and cannot be added or \
                       removed; use another name";
        return Err(Failure::invalid_field("name", problem));
    }
    caller::authorise(Scope::WholeCluster(name.to_owned()))?;
    Ok(Claim::on(name).locking(lock(name)))
}

impl Hosting {
    pub fn new_account_id() -> String {
        uuid::Uuid::new_v4().simple().to_string().chars().take(8).collect()
    }
}

impl Registration {
    pub fn decode(payload: &[u8]) -> Result<Self, Failure> {
        Ok(Record::decode("cluster", payload)?)
    }

    pub fn record(&self) -> Result<Record, Failure> {
        Ok(Record::json(key(&self.name), self)?)
    }

    /// The record as an operation leaves it.
    pub fn record_as(&self, state: State, operation_id: &str) -> Result<Record, Failure> {
        Self { state, changed_by: operation_id.to_owned(), ..self.clone() }.record()
    }

    pub fn controller(&self) -> Option<&str> {
        self.hosting.as_ref().map(|hosting| hosting.controller.as_str())
    }

    pub fn credential_tag(&self, controller: &Controller) -> String {
        Credential::tag(&self.name, controller.user(), &self.credential_name())
    }

    pub fn model_needs(&self, controller: &Controller) -> ModelNeeds {
        let class = self.hosting.as_ref().and_then(|hosting| hosting.storage_class.as_deref());
        let settings = [
            ("storage-default-block-source", Some("kubernetes")),
            ("storage-default-filesystem-source", Some("kubernetes")),
            // A cloud's defaults are those that it was added with, and the class may have changed.
            ("workload-storage", class),
        ];
        let settings =
            settings.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into())));
        ModelNeeds { credential_tag: self.credential_tag(controller), settings: settings.collect() }
    }

    /// A credential's name must start with a letter, which a cluster's name need not.
    pub fn credential_name(&self) -> String {
        format!("cred-{}", self.name)
    }

    pub fn view(&self) -> proto::Cluster {
        let state = match self.state {
            State::Adding => ClusterState::Adding,
            State::Added => ClusterState::Added,
            State::Removing => ClusterState::Removing,
            State::Incomplete => ClusterState::Incomplete,
        };
        proto::Cluster {
            name: self.name.clone(),
            endpoint: self.endpoint.clone(),
            state: state.into(),
            cloud: self.hosting.clone().map(|hosting| proto::ClusterCloud {
                controller: hosting.controller,
                credential: self.credential_name(),
                service_account: JujuAccount::name_for(&hosting.account_id),
                storage_class: hosting.storage_class.unwrap_or_default(),
            }),
            operation_id: self.changed_by.clone(),
            create_time: Some(proto::timestamp(self.created_at)),
        }
    }
}
