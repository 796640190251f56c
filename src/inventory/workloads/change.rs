//! One step that brings a model closer to a workload. Its description names keys, never their
//! values.

use std::collections::{BTreeMap, BTreeSet};

use formats::bundle::{Audience, Endpoint, Host, Placement};
use formats::constraints::Constraints;
use formats::directives::StorageRequest;
use formats::listing;
use formats::offer_url::OfferUrl;
use juju::Annotations;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::proto;
use crate::proto::{ChangeAspect as Aspect, ChangeEffect as Effect};

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    /// An application, an offer, a bundle's machine, or a relation's two ends.
    pub subject: String,
    pub action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Deploy {
        charm: String,
        units: u32,
    },
    /// `charm` is the old and the new, unless only resources change.
    Refresh {
        charm: Option<[String; 2]>,
        resources: Vec<String>,
        storage: BTreeMap<String, StorageRequest>,
    },
    Remove,
    SetOptions(Map<String, Value>),
    ResetOptions(Vec<String>),
    Trust(bool),
    Constrain {
        all: Constraints,
        keys: Vec<String>,
    },
    Bind(BTreeMap<String, String>),
    Expose(BTreeMap<String, Audience>),
    Unexpose(Vec<String>),
    /// An empty value removes its key.
    Annotate(Annotations),
    Scale {
        from: u32,
        to: u32,
    },
    AddUnits(Vec<Placement>),
    RemoveUnits(Vec<String>),
    AddMachine,
    AnnotateMachine(Annotations),
    RemoveMachine {
        id: String,
    },
    Relate([Endpoint; 2]),
    Unrelate {
        ends: [Endpoint; 2],
        id: u32,
    },
    Offer {
        application: String,
        endpoints: BTreeSet<String>,
    },
    /// The access for each user. `None` takes all access away.
    Grant(BTreeMap<String, Option<String>>),
    Withdraw,
    Consume(OfferUrl),
    StopConsuming,
}

impl Action {
    pub fn on(self, subject: impl Into<String>) -> Change {
        Change { subject: subject.into(), action: self }
    }
}

impl Change {
    /// The aspect and subject, which a change shares with the change that reverts it.
    pub fn topic(&self) -> (Aspect, String) {
        let subject = match &self.action {
            // Use only the applications, since a request to relate may leave the endpoints to Juju.
            Action::Relate([a, b]) | Action::Unrelate { ends: [a, b], .. } => {
                format!("{} {}", a.application, b.application)
            }
            _ => self.subject.clone(),
        };
        (self.kind().1, subject)
    }

    /// Whether the change creates something under a name that somebody else could take first.
    pub fn takes_a_name(&self) -> bool {
        use Action::{AddMachine, Consume, Deploy, Offer, Relate};
        matches!(self.action, Deploy { .. } | AddMachine | Relate(_) | Offer { .. } | Consume(_))
    }

    /// The verb phrase, such as "deploying", that goes before a list of subjects.
    pub fn doing(&self) -> &'static str {
        self.kind().2
    }

    pub fn views(stages: &[Vec<Self>]) -> Vec<proto::Change> {
        let stages = stages.iter().enumerate();
        stages
            .flat_map(|(number, stage)| stage.iter().map(move |change| change.view(number)))
            .collect()
    }

    fn view(&self, stage: usize) -> proto::Change {
        let (effect, aspect, _) = self.kind();
        proto::Change {
            effect: effect.into(),
            aspect: aspect.into(),
            subject: self.subject.clone(),
            keys: self.keys(),
            description: self.describe(),
            stage: stage as u32 + 1,
            destructive: self.is_destructive(),
            values: Vec::new(),
        }
    }

    fn is_destructive(&self) -> bool {
        match self.action {
            Action::Scale { from, to } => to < from,
            Action::Remove | Action::RemoveUnits(_) | Action::RemoveMachine { .. } => true,
            _ => false,
        }
    }

    pub fn describe(&self) -> String {
        let subject = &self.subject;
        let keys = listing(self.keys().iter().map(|key| if key.is_empty() { "*" } else { key }));
        match &self.action {
            Action::Deploy { charm, units: 0 } => format!("deploy {subject} from {charm}"),
            Action::Deploy { charm, units: count } => {
                format!("deploy {subject} from {charm}, with {}", units(*count as usize))
            }
            Action::Refresh { charm: None, .. } => {
                format!("refresh resources of {subject}: {keys}")
            }
            Action::Refresh { charm: Some([from, to]), .. } => {
                format!("refresh {subject} from {from} to {to}")
            }
            Action::Remove => format!("remove application {subject}"),
            Action::SetOptions(_) => format!("set options of {subject}: {keys}"),
            Action::ResetOptions(_) => format!("reset options of {subject}: {keys}"),
            Action::Trust(true) => format!("trust {subject} with the cloud's credential"),
            Action::Trust(false) => format!("take the cloud's credential from {subject}"),
            Action::Constrain { .. } => format!("change constraints of {subject}: {keys}"),
            Action::Bind(_) => format!("bind endpoints of {subject}: {keys}"),
            Action::Expose(_) => format!("expose endpoints of {subject}: {keys}"),
            Action::Unexpose(_) => format!("unexpose endpoints of {subject}: {keys}"),
            Action::Annotate(_) => format!("annotate {subject}: {keys}"),
            Action::Scale { from, to } => format!("scale {subject} from {from} to {to}"),
            Action::AddUnits(places)
                if places.iter().all(|place| *place == Placement::default()) =>
            {
                format!("add {} to {subject}", units(places.len()))
            }
            Action::AddUnits(places) => {
                let on = listing(places.iter().map(place));
                format!("add {} to {subject}, on {on}", units(places.len()))
            }
            Action::RemoveUnits(_) => format!("remove {keys}"),
            Action::AddMachine => format!("add the bundle's machine {subject}"),
            Action::AnnotateMachine(_) => {
                format!("annotate the bundle's machine {subject}: {keys}")
            }
            Action::RemoveMachine { id } => format!("remove machine {id}, the bundle's {subject}"),
            Action::Relate([first, second]) => format!("relate {first} and {second}"),
            Action::Unrelate { ends: [a, b], .. } => format!("unrelate {a} and {b}"),
            Action::Offer { application, .. } => {
                format!("offer {keys} of {application} as {subject}")
            }
            Action::Grant(_) => format!("change access to offer {subject} for {keys}"),
            Action::Withdraw => format!("withdraw offer {subject}"),
            Action::Consume(url) => format!("consume {url} as {subject}"),
            Action::StopConsuming => format!("stop consuming {subject}"),
        }
    }

    fn keys(&self) -> Vec<String> {
        match &self.action {
            Action::Refresh { resources: keys, .. }
            | Action::ResetOptions(keys)
            | Action::Constrain { keys, .. }
            | Action::Unexpose(keys)
            | Action::RemoveUnits(keys) => keys.clone(),
            Action::SetOptions(options) => options.keys().cloned().collect(),
            Action::Bind(map) | Action::Annotate(map) | Action::AnnotateMachine(map) => {
                map.keys().cloned().collect()
            }
            Action::Expose(endpoints) => endpoints.keys().cloned().collect(),
            Action::Offer { endpoints, .. } => endpoints.iter().cloned().collect(),
            Action::Grant(users) => users.keys().cloned().collect(),
            _ => Vec::new(),
        }
    }

    fn kind(&self) -> (Effect, Aspect, &'static str) {
        use Effect::{Add, Remove, Update};
        match self.action {
            Action::Deploy { .. } => (Add, Aspect::Application, "deploying"),
            Action::Refresh { .. } => (Update, Aspect::Charm, "refreshing"),
            Action::Remove => (Remove, Aspect::Application, "removing"),
            Action::SetOptions(_) => (Update, Aspect::Config, "configuring"),
            Action::ResetOptions(_) => (Remove, Aspect::Config, "configuring"),
            Action::Trust(true) => (Add, Aspect::Trust, "configuring"),
            Action::Trust(false) => (Remove, Aspect::Trust, "configuring"),
            Action::Constrain { .. } => (Update, Aspect::Constraints, "configuring"),
            Action::Bind(_) => (Update, Aspect::Bindings, "configuring"),
            Action::Expose(_) => (Add, Aspect::Exposure, "exposing"),
            Action::Unexpose(_) => (Remove, Aspect::Exposure, "unexposing"),
            Action::Annotate(_) => (Update, Aspect::Annotations, "annotating"),
            Action::Scale { .. } => (Update, Aspect::Units, "scaling"),
            Action::AddUnits(_) => (Add, Aspect::Units, "adding units to"),
            Action::RemoveUnits(_) => (Remove, Aspect::Units, "removing units of"),
            Action::AddMachine => (Add, Aspect::Machine, "adding machine"),
            Action::AnnotateMachine(_) => (Update, Aspect::Machine, "annotating machine"),
            Action::RemoveMachine { .. } => (Remove, Aspect::Machine, "removing machine"),
            Action::Relate(_) => (Add, Aspect::Relation, "adding relation"),
            Action::Unrelate { .. } => (Remove, Aspect::Relation, "removing relation"),
            Action::Offer { .. } => (Add, Aspect::Offer, "offering"),
            Action::Grant(_) => (Update, Aspect::Offer, "changing access to"),
            Action::Withdraw => (Remove, Aspect::Offer, "withdrawing"),
            Action::Consume(_) => (Add, Aspect::ConsumedOffer, "consuming"),
            Action::StopConsuming => (Remove, Aspect::ConsumedOffer, "removing consumed offer"),
        }
    }
}

fn units(count: usize) -> String {
    format!("{count} unit{}", if count == 1 { "" } else { "s" })
}

/// Formats a placement as a bundle writes it.
fn place(Placement { container, host }: &Placement) -> String {
    let host = match host {
        Host::New => "new".to_owned(),
        Host::Machine(key) => key.clone(),
        Host::Unit { application, index } => format!("{application}/{index}"),
    };
    container.as_ref().map_or_else(|| host.clone(), |kind| format!("{kind}:{host}"))
}
