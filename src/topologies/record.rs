//! What the store remembers of a topology.

use std::collections::{BTreeMap, BTreeSet};

use formats::listing;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use store::{Record, RecordKey};
use tosca::{Output, Part};

use super::Topologies;
use crate::caller::Scope;
use crate::engine::{Claim, Update};
use crate::failure::{Failure, Reason};
use crate::proto::TopologyState;
use crate::{caller, proto};

pub const KUBERNETES: &str = "kubernetes";
const COLLECTION: &str = "topologies";

#[derive(Clone, Serialize, Deserialize)]
pub struct Topology {
    pub name: String,
    /// The cluster's name. It is empty until a request names one or Kubernetes objects
    /// are deployed.
    pub cluster: String,
    pub state: State,
    /// Each adaptor's share, by the adaptor's name.
    pub shares: BTreeMap<String, Share>,
    pub declared_outputs: BTreeMap<String, Output>,
    pub outputs: Map<String, Value>,
    /// The values that no message may quote.
    pub secrets: Vec<Value>,
    pub changed_by: String,
    pub created_at: Timestamp,
    /// Every namespace that it has had an object in.
    #[serde(default = "unknown_reach")]
    pub reach: BTreeSet<Scope>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Share {
    /// Every part that may be deployed, oldest first. Each is stored before its deployment begins.
    pub parts: Vec<Part>,
    pub state: State,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Deploying,
    Deployed,
    Failed,
    Undeploying,
}

pub fn key(name: &str) -> RecordKey {
    RecordKey { collection: COLLECTION.to_owned(), name: name.to_owned() }
}

fn unknown_reach() -> BTreeSet<Scope> {
    [Scope::AnyNamespace].into()
}

/// It authorises the name first, since a conflict would show that the topology exists.
pub fn claim(name: &str) -> Result<Claim, Failure> {
    authorise(name)?;
    Ok(Claim::on(name).locking(format!("topology {name}")))
}

pub(super) fn authorise(name: &str) -> Result<(), Failure> {
    caller::authorise(Scope::Topology(name.to_owned())).map_err(|it| it.in_field("name"))
}

impl Topology {
    pub fn new(name: String, cluster: String, operation_id: &str) -> Self {
        Self {
            name,
            cluster,
            state: State::Deploying,
            shares: BTreeMap::new(),
            declared_outputs: BTreeMap::new(),
            outputs: Map::new(),
            secrets: Vec::new(),
            changed_by: operation_id.to_owned(),
            created_at: Timestamp::now(),
            reach: BTreeSet::new(),
        }
    }

    /// The scopes that a caller needs to see or change the topology, if it also used `adaptors`.
    /// Adaptors other than Kubernetes use the operator's credentials, and so need the server scope.
    pub fn scopes<'a>(&'a self, adaptors: impl IntoIterator<Item = &'a String>) -> Vec<Scope> {
        let is_shared = self.shares.keys().chain(adaptors).any(|name| name != KUBERNETES);
        let cluster = (!self.cluster.is_empty()).then(|| Scope::Cluster(self.cluster.clone()));
        let shared = (is_shared || cluster.is_none()).then_some(Scope::Server);
        let own = self.reach.iter().cloned().chain([Scope::Topology(self.name.clone())]);
        cluster.into_iter().chain(shared).chain(own).collect()
    }

    pub fn record(&self) -> Result<Record, Failure> {
        Ok(Record::json(key(&self.name), self)?)
    }

    pub fn update(&self) -> Result<Update, Failure> {
        Ok(Update::new().put(self.record()?))
    }

    pub fn set(&mut self, adaptor: &str, parts: Vec<Part>, state: State) {
        self.shares.insert(adaptor.to_owned(), Share { parts, state, message: String::new() });
    }

    /// Marks the topology as failed, along with any share that was being deployed or undeployed.
    pub fn fail(&mut self, failure: &Failure) {
        self.state = State::Failed;
        for share in self
            .shares
            .values_mut()
            .filter(|share| matches!(share.state, State::Deploying | State::Undeploying))
        {
            (share.state, share.message) = (State::Failed, failure.message.clone());
        }
    }

    pub fn has(&self, adaptor: &str, part: &Part) -> bool {
        self.shares.get(adaptor).is_some_and(|share| {
            share.state == State::Deployed && share.parts == std::slice::from_ref(part)
        })
    }
}

impl From<State> for i32 {
    fn from(state: State) -> Self {
        Self::from(match state {
            State::Deploying => TopologyState::Deploying,
            State::Deployed => TopologyState::Deployed,
            State::Failed => TopologyState::Failed,
            State::Undeploying => TopologyState::Undeploying,
        })
    }
}

impl Topologies {
    pub(super) fn view(&self, topology: &Topology) -> proto::Topology {
        let shares = self.translator.pair(&topology.shares).into_iter();
        let adaptors = shares.map(|(adaptor, share)| proto::AdaptorStatus {
            name: adaptor.name().to_owned(),
            state: share.state.into(),
            message: share.message.clone(),
        });
        proto::Topology {
            name: topology.name.clone(),
            state: topology.state.into(),
            cluster: topology.cluster.clone(),
            adaptors: adaptors.collect(),
            outputs: Some(proto::to_struct(topology.outputs.clone())),
            operation_id: topology.changed_by.clone(),
            create_time: Some(proto::timestamp(topology.created_at)),
            ..proto::Topology::default()
        }
    }

    pub(super) async fn find(&self, name: &str) -> Result<Option<Topology>, Failure> {
        self.store
            .record(&key(name))
            .await?
            .map(|payload| Ok(Record::decode("topology", &payload)?))
            .transpose()
    }

    pub(super) async fn get(&self, name: &str) -> Result<Topology, Failure> {
        authorise(name)?;
        let is_usable = |it: &Topology| it.reach.iter().all(caller::may_use);
        if let Some(topology) = self.find(name).await?.filter(is_usable) {
            topology.scopes([]).into_iter().try_for_each(caller::authorise)?;
            return Ok(topology);
        }
        let known = listing(self.list("", 100).await?.into_iter().map(|topology| topology.name));
        let message = format!("there is no topology {name:?} (there are: {known})");
        Err(Reason::TopologyNotFound.because(message).in_field("name"))
    }

    pub(super) async fn stored(&self, after: &str, limit: u32) -> Result<Vec<Topology>, Failure> {
        let payloads = self.store.records(COLLECTION, after, limit).await?;
        payloads.iter().map(|payload| Ok(Record::decode("topology", payload)?)).collect()
    }

    /// Refuses parts that claim what another topology has.
    pub(super) async fn require_unclaimed(
        &self,
        name: &str,
        parts: &BTreeMap<String, Part>,
    ) -> Result<(), Failure> {
        if parts.values().all(|part| part.claims.is_empty()) {
            return Ok(());
        }
        for other in self.stored("", u32::MAX).await?.iter().filter(|other| other.name != name) {
            let mut held =
                other.shares.values().flat_map(|share| &share.parts).flat_map(|part| &part.claims);
            if let Some(claim) =
                held.find(|claim| parts.values().any(|part| part.claims.contains(*claim)))
            {
                let is_visible = other.scopes([]).iter().all(caller::may_use);
                let name = if is_visible { &other.name } else { "of another caller" };
                let message = format!(
                    "topology {name} has {claim}; undeploy that first, or change this template"
                );
                return Err(Reason::TopologyConflict.because(message).with("topology", name));
            }
        }
        Ok(())
    }
}
