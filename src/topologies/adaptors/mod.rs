//! The systems that an application is deployed through, each behind [`Adaptor`].

mod kubernetes;
mod occopus;
mod ownership;
mod peer;
mod policy_keeper;
mod security;
mod terraform;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use store::{Record, RecordKey, Store};
use tonic::async_trait;
use tosca::{Findings, Input, Part};

use crate::caller::Scope;
use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::clusters::Clusters;
use crate::proto::{ChangeEffect, KubernetesService, ObjectChange, TopologyNode};
use crate::redaction::Redactor;

/// The operator's settings. An adaptor that has none can only translate.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub kubernetes: kubernetes::Settings,
    pub terraform: Option<terraform::Settings>,
    pub occopus: Option<occopus::Settings>,
    pub policy_keeper: Option<policy_keeper::Settings>,
    pub security: Option<security::Settings>,
}

impl Settings {
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let terraform = self.terraform.iter_mut().flat_map(terraform::Settings::paths);
        terraform.chain(self.occopus.iter_mut().filter_map(|occopus| occopus.folder.as_mut()))
    }
}

/// A system that deploys one part of an application. Its changes must be idempotent, since each may
/// be interrupted at any point and then called again from the start.
#[async_trait]
pub trait Adaptor: Send + Sync {
    /// The adaptor's name in the operator's settings. It is stored, so it must never change.
    fn name(&self) -> &'static str;

    /// Translates a template without side effects. Returns `None` if this adaptor has no
    /// part in it.
    fn translate(&self, input: Input<'_>, findings: &mut Findings) -> Option<Part>;

    /// False for a part that is only a file for people to read.
    fn is_needed(&self, _part: &Part) -> bool {
        true
    }

    /// Refuses a part that the operator has not configured or allowed. This makes no remote call.
    fn permit(&self, part: &Part) -> Result<(), Failure>;

    /// The namespaces that a part is in, which a caller needs.
    async fn reach(&self, _subject: &Subject<'_>, _part: &Part) -> Result<Vec<Scope>, Failure> {
        Ok(Vec::new())
    }

    /// Refuses a part that the target system would refuse, before any adaptor changes anything.
    async fn check(&self, _subject: &Subject<'_>, _part: &Part) -> Result<(), Failure> {
        Ok(())
    }

    /// What a change from `before` to `part` would do to the objects as they are now. An adaptor
    /// that cannot tell finds none.
    async fn differences(
        &self,
        _subject: &Subject<'_>,
        _before: &[Part],
        _part: Option<&Part>,
    ) -> Result<Vec<Difference>, Failure> {
        Ok(Vec::new())
    }

    async fn execute(&self, run: &Run<'_>, part: &Part) -> Result<(), Failure> {
        self.update(run, &[], part).await
    }

    /// `before` holds every part that may be deployed, oldest first. A failed update
    /// leaves several.
    async fn update(&self, run: &Run<'_>, before: &[Part], part: &Part) -> Result<(), Failure>;

    /// Removes only what this application created. Some of `before` may never have been created.
    async fn undeploy(&self, run: &Run<'_>, before: &[Part]) -> Result<(), Failure>;

    /// Called after an interrupted change, to store the progress that it had made.
    async fn settle(&self, _run: &Run<'_>) -> Result<(), Failure> {
        Ok(())
    }

    async fn query(&self, _subject: &Subject<'_>, _part: &Part) -> Result<Report, Failure> {
        Ok(Report::default())
    }
}

/// The application that an adaptor works on.
pub struct Subject<'a> {
    pub name: &'a str,
    /// The cluster's name, or empty for the default cluster.
    pub cluster: &'a str,
    pub clusters: &'a Arc<Clusters>,
    pub store: &'a Store,
    pub secrets: &'a Redactor,
    /// Whether a caller who is limited to some namespaces may see it.
    pub is_confined: bool,
}

pub struct Run<'a> {
    pub subject: Subject<'a>,
    pub operation: &'a Operation,
    /// Whether to end once the changes are accepted, without waiting for readiness.
    pub skip_wait: bool,
}

/// What is running now.
#[derive(Default)]
pub struct Report {
    pub nodes: Vec<TopologyNode>,
    pub services: Vec<KubernetesService>,
    /// Values for the template's outputs, by node and attribute.
    pub attributes: BTreeMap<String, Map<String, Value>>,
}

/// How one object differs from what is wanted. Plans store this.
#[derive(Serialize, Deserialize)]
pub struct Difference {
    effect: Effect,
    object: String,
    fields: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Effect {
    Add,
    Update,
    Remove,
}

impl From<&Difference> for ObjectChange {
    fn from(Difference { effect, object, fields }: &Difference) -> Self {
        let effect = match effect {
            Effect::Add => ChangeEffect::Add,
            Effect::Update => ChangeEffect::Update,
            Effect::Remove => ChangeEffect::Remove,
        };
        Self { effect: effect.into(), object: object.clone(), fields: fields.clone() }
    }
}

/// Every adaptor, in the order of deployment.
pub fn all(settings: Settings) -> Vec<Box<dyn Adaptor>> {
    let Settings { kubernetes, terraform, occopus, policy_keeper, security } = settings;
    vec![
        Box::new(security::Security(security)),
        Box::new(terraform::Terraform(terraform)),
        Box::new(occopus::Occopus(occopus)),
        Box::new(kubernetes::Kubernetes(kubernetes)),
        Box::new(policy_keeper::PolicyKeeper(policy_keeper)),
    ]
}

/// Where an adaptor keeps what must outlive an operation.
pub fn state_key(application: &str, adaptor: &str) -> RecordKey {
    RecordKey { collection: format!("topology state/{application}"), name: adaptor.to_owned() }
}

impl Subject<'_> {
    pub async fn state(&self, adaptor: &str) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self.store.record(&state_key(self.name, adaptor)).await?)
    }
}

impl Run<'_> {
    /// Stores an adaptor's state, which is kept until the adaptor has undeployed successfully.
    pub async fn save_state(&self, adaptor: &str, payload: Vec<u8>) {
        let key = state_key(self.subject.name, adaptor);
        self.operation.commit(Update::new().put(Record { key, payload })).await;
    }
}

fn configured<'a, S>(name: &str, settings: &'a Option<S>) -> Result<&'a S, Failure> {
    settings.as_ref().ok_or_else(|| {
        Reason::AdaptorNotConfigured.because(format!(
            "the template needs the {name} adaptor; set `topologies.adaptors.{name}` in the server's configuration"
        ))
    })
}
