//! Which hook comes next. Like Juju's, an agent keeps no queue: it compares what its charm has been
//! told with the model as it now is.

use std::collections::{BTreeMap, BTreeSet};

use crate::sandbox::Series;
use crate::sandbox::model::{Application, Relation, State, Unit};

#[derive(Clone, Debug)]
pub enum Hook {
    Install,
    LeaderElected,
    LeaderSettingsChanged,
    UpgradeCharm,
    ConfigChanged { version: u64 },
    Start,
    CollectMetrics,
    Relation { id: u32, link: Link, event: RelationEvent },
    Stop,
    Remove,
}

/// One unit's side of a relation.
#[derive(Clone, Debug)]
pub struct Link {
    pub endpoint: String,
    pub far_application: String,
    pub is_peer: bool,
    /// The far units that the charm has been told of.
    pub members: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub enum RelationEvent {
    Created,
    Joined(String),
    Changed(String),
    Departed(String),
    Broken,
}

pub enum Step {
    Hook(Hook),
    /// Passes over a failed hook as if it had run.
    Skip(Hook),
    FetchCharm,
    Task(u64),
    Leave,
}

/// What a unit's charm has been told so far.
#[derive(Clone, Default)]
pub struct Progress {
    pub links: BTreeMap<u32, Link>,
    installed: bool,
    leads: Option<bool>,
    charm_version: Option<u64>,
    upgrade_is_due: bool,
    config_version: Option<u64>,
    started: bool,
    has_collected_metrics: bool,
    /// A `joined` hook is always followed at once by a `changed` one.
    just_joined: Option<(u32, String)>,
    stopped: bool,
    removed: bool,
}

impl Hook {
    pub fn name(&self) -> String {
        let name = match self {
            Self::Install => "install",
            Self::LeaderElected => "leader-elected",
            Self::LeaderSettingsChanged => "leader-settings-changed",
            Self::UpgradeCharm => "upgrade-charm",
            Self::CollectMetrics => "collect-metrics",
            Self::ConfigChanged { .. } => "config-changed",
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Remove => "remove",
            Self::Relation { link, event, .. } => {
                return format!("{}-relation-{}", link.endpoint, event.name());
            }
        };
        name.to_owned()
    }
}

impl RelationEvent {
    pub fn far_unit(&self) -> Option<&str> {
        match self {
            Self::Joined(unit) | Self::Changed(unit) | Self::Departed(unit) => Some(unit),
            Self::Created | Self::Broken => None,
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Joined(_) => "joined",
            Self::Changed(_) => "changed",
            Self::Departed(_) => "departed",
            Self::Broken => "broken",
        }
    }
}

impl Progress {
    pub fn next(&self, state: &State, unit: &Unit, series: Series) -> Option<Step> {
        if !unit.is_alive() {
            return Some(self.next_while_leaving().map_or(Step::Leave, Step::Hook));
        }
        let application = state.applications.get(&unit.application)?;
        if self.is_behind(application) {
            return Some(Step::FetchCharm);
        }
        let version = application.config_version;
        let has_metrics = series == Series::V2_9
            && application.code.local().is_some_and(|charm| !charm.metadata.metrics.is_empty());
        let first = (!self.installed)
            .then_some(Hook::Install)
            .or(self.upgrade_is_due.then_some(Hook::UpgradeCharm))
            .or_else(|| self.new_relation(state, unit))
            .or_else(|| self.leadership_change(state.is_leader(unit), series));
        // An action waits for no more than that, so it can run before `start`.
        first.map(Step::Hook).or_else(|| next_task(state, unit)).or_else(|| {
            (self.config_version != Some(version))
                .then_some(Hook::ConfigChanged { version })
                .or((!self.started).then_some(Hook::Start))
                .or((has_metrics && !self.has_collected_metrics).then_some(Hook::CollectMetrics))
                .or_else(|| self.membership_change(state, unit))
                .map(Step::Hook)
        })
    }

    pub fn is_behind(&self, application: &Application) -> bool {
        self.charm_version != Some(application.charm_version)
    }

    /// A charm that is forced on a unit in error is not told of the upgrade.
    pub fn record_fetch(&mut self, version: u64, is_forced: bool) {
        self.charm_version = Some(version);
        self.upgrade_is_due |= self.installed && !is_forced;
    }

    /// Notes that the charm has been told.
    pub fn record(&mut self, hook: &Hook) {
        match hook {
            Hook::Install => self.installed = true,
            Hook::LeaderElected => self.leads = Some(true),
            Hook::LeaderSettingsChanged => self.leads = Some(false),
            Hook::UpgradeCharm => (self.upgrade_is_due, self.config_version) = (false, None),
            Hook::ConfigChanged { version } => self.config_version = Some(*version),
            Hook::CollectMetrics => self.has_collected_metrics = true,
            Hook::Start => self.started = true,
            Hook::Stop => self.stopped = true,
            Hook::Remove => self.removed = true,
            Hook::Relation { id, link, event } => {
                let members = &mut self.links.entry(*id).or_insert_with(|| link.clone()).members;
                match event {
                    RelationEvent::Created => {}
                    RelationEvent::Joined(unit) => {
                        members.insert(unit.clone());
                        self.just_joined = Some((*id, unit.clone()));
                    }
                    RelationEvent::Changed(_) => self.just_joined = None,
                    RelationEvent::Departed(unit) => drop(members.remove(unit)),
                    RelationEvent::Broken => drop(self.links.remove(id)),
                }
            }
        }
    }

    fn new_relation(&self, state: &State, unit: &Unit) -> Option<Hook> {
        let unknown = state
            .relations
            .values()
            .filter(|new| new.fate.is_alive() && !self.links.contains_key(&new.id));
        unknown.filter(|relation| concerns(state, relation, unit)).find_map(|relation| {
            let (own, far) = relation.seen_from(&unit.application)?;
            let link = Link {
                endpoint: own.name.clone(),
                far_application: far.application.clone(),
                is_peer: own.is_same(far),
                members: BTreeSet::new(),
            };
            Some(Hook::Relation { id: relation.id, link, event: RelationEvent::Created })
        })
    }

    fn leadership_change(&self, leads: bool, series: Series) -> Option<Hook> {
        match leads {
            _ if self.leads == Some(leads) => None,
            true => Some(Hook::LeaderElected),
            // 4.0 has no leader settings.
            false => (series < Series::V4_0).then_some(Hook::LeaderSettingsChanged),
        }
    }

    fn membership_change(&self, state: &State, unit: &Unit) -> Option<Hook> {
        if let Some((id, joined)) = &self.just_joined {
            return self.relation_hook(*id, RelationEvent::Changed(joined.clone()));
        }
        self.links.iter().find_map(|(id, link)| {
            let Some(relation) = state.relations.get(id).filter(|it| it.fate.is_alive()) else {
                return self.relation_hook(*id, link.next_while_leaving());
            };
            let present: BTreeSet<&String> =
                state.counterparts(unit, relation).map(|other| &other.name).collect();
            let departed = link.members.iter().find(|member| !present.contains(member));
            let joined = present.iter().copied().find(|other| !link.members.contains(*other));
            let event = departed.cloned().map(RelationEvent::Departed);
            self.relation_hook(*id, event.or(joined.cloned().map(RelationEvent::Joined))?)
        })
    }

    fn next_while_leaving(&self) -> Option<Hook> {
        // A peer relation is never reported as broken.
        let mut links =
            self.links.iter().filter(|(_, link)| !link.is_peer || !link.members.is_empty());
        (links.next().and_then(|(id, link)| self.relation_hook(*id, link.next_while_leaving())))
            .or((self.started && !self.stopped).then_some(Hook::Stop))
            .or((self.installed && !self.removed).then_some(Hook::Remove))
    }

    fn relation_hook(&self, id: u32, event: RelationEvent) -> Option<Hook> {
        Some(Hook::Relation { id, link: self.links.get(&id)?.clone(), event })
    }
}

impl Link {
    fn next_while_leaving(&self) -> RelationEvent {
        self.members.first().cloned().map_or(RelationEvent::Broken, RelationEvent::Departed)
    }
}

pub fn next_task(state: &State, unit: &Unit) -> Option<Step> {
    state.tasks.unfinished_on(&unit.name).next().map(|task| Step::Task(task.id))
}

/// A subordinate unit stays out of its application's container-scoped relations to other principals.
fn concerns(state: &State, relation: &Relation, unit: &Unit) -> bool {
    let principal = unit.principal.as_ref().and_then(|name| state.units.get(name));
    let (Some(principal), true) = (principal, relation.is_container_scoped()) else { return true };
    relation.ends.iter().all(|end| {
        end.application == principal.application
            || state.applications.get(&end.application).is_some_and(|app| app.is_subordinate())
    })
}
