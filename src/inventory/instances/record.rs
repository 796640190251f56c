//! What the store remembers of an instance.

use formats::labels::Labels;
use jiff::Timestamp;
use juju::Controller;
use serde::{Deserialize, Serialize};
use store::{Record, RecordKey};

use super::{Stored, readiness, revision};
use crate::caller::Scope;
use crate::engine::Claim;
use crate::failure::Failure;
use crate::inventory::models::FoundModel;
use crate::inventory::workloads::{Footprint, Goal};
use crate::proto::InstanceState;
use crate::{caller, proto};

/// The model setting that Juju sets aside for its users' own notes.
pub const MARK_SETTING: &str = "extra-info";

#[derive(Clone, Serialize, Deserialize)]
pub struct Instance {
    pub controller: String,
    pub name: String,
    pub model: OwnedModel,
    /// Unknown until the controller's answer to the model's creation has been stored.
    pub model_uuid: Option<String>,
    /// The registered cluster whose cloud the model is on.
    #[serde(default)]
    pub cluster: Option<String>,
    /// The cluster that an adopted model is on. Removing the cluster does not uninstall the
    /// instance.
    #[serde(default)]
    pub adopted_on: Option<String>,
    pub state: State,
    pub goal: Goal,
    pub installed_by: String,
    pub changed_by: String,
    pub created_at: Timestamp,
    /// Whether the model existed before the instance.
    pub adopted: bool,
    /// The last revision that was applied, or zero.
    pub revision: u32,
    /// The numbers of the revisions that are kept, in order.
    pub revisions: Vec<u32>,
    pub footprint: Footprint,
    #[serde(default)]
    pub labels: Labels,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OwnedModel {
    pub owner: String,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Installing,
    Installed,
    Updating,
    Failed,
    Uninstalling,
}

pub fn collection(controller: &str) -> String {
    format!("instances/{controller}")
}

pub fn key(controller: &str, name: &str) -> RecordKey {
    RecordKey { collection: collection(controller), name: name.to_owned() }
}

pub fn lock(controller: &str, name: &str) -> String {
    format!("instance {name} on controller {controller}")
}

/// It authorises the name first, since a conflict would show that the instance exists.
pub fn claim(controller: &str, name: &str) -> Result<Claim, Failure> {
    authorise(name)?;
    Ok(Claim::on(name).locking(lock(controller, name)))
}

pub(super) fn authorise(name: &str) -> Result<(), Failure> {
    caller::authorise(Scope::Instance(name.to_owned())).map_err(|it| it.in_field("name"))
}

impl Instance {
    /// An instance that has no model and no revision yet.
    pub fn new(
        controller: &str,
        name: String,
        model: OwnedModel,
        goal: Goal,
        operation_id: &str,
    ) -> Self {
        Self {
            controller: controller.to_owned(),
            name,
            model,
            model_uuid: None,
            cluster: None,
            adopted_on: None,
            state: State::Installing,
            goal,
            installed_by: operation_id.to_owned(),
            changed_by: operation_id.to_owned(),
            created_at: Timestamp::now(),
            adopted: false,
            revision: 0,
            revisions: Vec::new(),
            footprint: Footprint::default(),
            labels: Labels::new(),
        }
    }

    pub fn decode(payload: &[u8]) -> Result<Self, Failure> {
        Ok(Record::decode("instance", payload)?)
    }

    /// The registered cluster that its model is on, however it came there.
    pub fn host_cluster(&self) -> Option<&String> {
        self.cluster.as_ref().or(self.adopted_on.as_ref())
    }

    /// The record keys of the instance, of its revisions, and of its readiness.
    pub fn keys(&self) -> Vec<RecordKey> {
        let revisions = self.revisions.iter().map(|number| revision::key(self, *number));
        revisions.chain([readiness::key(self), self.key()]).collect()
    }

    pub fn place(&self, uuid: String) -> FoundModel {
        FoundModel { controller: self.controller.clone(), name: self.model.to_string(), uuid }
    }

    pub fn record(&self) -> Result<Record, Failure> {
        Ok(Record::json(self.key(), self)?)
    }

    /// The mark that is written into the new model, so that it can be told from another of the same
    /// name even if the controller's reply is lost.
    pub fn mark(&self) -> String {
        format!("charmline instance {}, installed by operation {}", self.name, self.installed_by)
    }

    /// The UUID of the model that was made for this instance, and never of a namesake.
    pub async fn locate_model(
        &self,
        controller: &Controller,
    ) -> Result<Option<String>, juju::Error> {
        if self.model_uuid.is_some() {
            return Ok(self.model_uuid.clone());
        }
        let Some(uuid) = self.model.find(controller).await? else { return Ok(None) };
        match controller.model(&uuid).setting(MARK_SETTING).await {
            Err(juju::Error::ModelGone) => Ok(None),
            mark => Ok((mark? == Some(self.mark())).then_some(uuid)),
        }
    }
}

impl Stored for Instance {
    fn key(&self) -> RecordKey {
        key(&self.controller, &self.name)
    }

    fn installed_by(&self) -> &str {
        &self.installed_by
    }

    fn scopes(&self) -> Vec<Scope> {
        let own = [
            Scope::Controller(self.controller.clone()),
            Scope::Instance(self.name.clone()),
            Scope::Model(self.model.name.clone()),
        ];
        own.into_iter().chain(self.host_cluster().cloned().map(Scope::Cluster)).collect()
    }

    fn view(&self) -> proto::Instance {
        proto::Instance {
            name: self.name.clone(),
            controller: self.controller.clone(),
            model: self.model.to_string(),
            model_uuid: self.model_uuid.clone().unwrap_or_default(),
            cluster: self.cluster.clone().unwrap_or_default(),
            state: self.state.view().into(),
            applications: self.goal.units.keys().cloned().collect(),
            operation_id: self.changed_by.clone(),
            create_time: Some(proto::timestamp(self.created_at)),
            revision: self.revision,
            adopted: self.adopted,
            labels: self.labels.clone(),
            ..Default::default()
        }
    }
}

impl State {
    pub(super) fn view(self) -> InstanceState {
        match self {
            Self::Installing => InstanceState::Installing,
            Self::Installed => InstanceState::Installed,
            Self::Updating => InstanceState::Updating,
            Self::Failed => InstanceState::Failed,
            Self::Uninstalling => InstanceState::Uninstalling,
        }
    }
}

impl OwnedModel {
    /// The UUID of whichever model has this owner and name now.
    pub async fn find(&self, controller: &Controller) -> Result<Option<String>, juju::Error> {
        let mut models = controller.models().await?.into_iter();
        Ok(models
            .find(|model| model.name == self.name && model.owner() == self.owner)
            .map(|model| model.uuid))
    }
}

impl std::fmt::Display for OwnedModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}
