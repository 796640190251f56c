//! Which hook comes next. Like Juju's, an agent keeps no queue: it compares what its charm has been
//! told with its latest snapshot of the model.

use std::collections::{BTreeMap, BTreeSet};

use super::snapshot::{Link, Snapshot};
use crate::Series;

#[derive(Clone, Debug)]
pub enum Hook {
    Install,
    LeaderElected,
    LeaderSettingsChanged { version: u64 },
    UpgradeCharm,
    ConfigChanged { hash: u64 },
    Start,
    CollectMetrics,
    UpdateStatus,
    Storage { id: String, attaches: bool },
    SecretChanged { uri: String, revision: u32 },
    Relation { id: u32, link: Link, event: RelationEvent },
    Stop,
    Remove,
}

#[derive(Clone, Debug)]
pub enum RelationEvent {
    Created,
    Joined(String),
    /// The data of a unit or of the application, now at this version.
    Changed(String, u64),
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
    pub storage: BTreeSet<String>,
    secret_revisions: BTreeMap<String, u32>,
    leader_settings_version: u64,
    installed: bool,
    leads: Option<bool>,
    charm_version: Option<u64>,
    upgrade_is_due: bool,
    config_hash: Option<u64>,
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
            Self::LeaderSettingsChanged { .. } => "leader-settings-changed",
            Self::UpgradeCharm => "upgrade-charm",
            Self::CollectMetrics => "collect-metrics",
            Self::ConfigChanged { .. } => "config-changed",
            Self::UpdateStatus => "update-status",
            Self::SecretChanged { .. } => "secret-changed",
            Self::Storage { id, attaches } => {
                let store = id.split('/').next().unwrap_or_default();
                return format!(
                    "{store}-storage-{}",
                    if *attaches { "attached" } else { "detaching" }
                );
            }
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Remove => "remove",
            Self::Relation { link, event, .. } => {
                return format!("{}-relation-{}", link.endpoint, event.name());
            }
        };
        name.to_owned()
    }

    pub fn far_unit(&self) -> Option<&str> {
        match self {
            Self::Relation { event, .. } => event.far_unit(),
            _ => None,
        }
    }
}

impl RelationEvent {
    pub fn far_unit(&self) -> Option<&str> {
        match self {
            Self::Joined(unit) | Self::Departed(unit) => Some(unit),
            Self::Changed(owner, _) => Some(owner.as_str()).filter(|owner| owner.contains('/')),
            Self::Created | Self::Broken => None,
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Joined(_) => "joined",
            Self::Changed(..) => "changed",
            Self::Departed(_) => "departed",
            Self::Broken => "broken",
        }
    }
}

impl Progress {
    /// `task` is the oldest one that waits for the unit.
    pub fn next(&self, told: &Snapshot, task: Option<u64>, series: Series) -> Option<Step> {
        if told.is_dying {
            return Some(self.next_while_leaving().map_or(Step::Leave, Step::Hook));
        } else if self.started && self.config_hash.is_none() && !self.upgrade_is_due {
            // upgrade-charm queues config-changed, which runs even before a further upgrade.
            return Some(Step::Hook(Hook::ConfigChanged { hash: told.config_hash }));
        } else if self.is_behind(told) {
            return Some(Step::FetchCharm);
        }
        self.charm_version?;
        let hash = told.config_hash;
        let first = self
            .storage_change(told)
            .or((!self.installed).then_some(Hook::Install))
            .or(self.upgrade_is_due.then_some(Hook::UpgradeCharm))
            .or_else(|| self.new_relation(told))
            .or_else(|| self.leadership_change(told, series));
        // An action waits only for the hooks above, so it can run before `start`.
        first.map(Step::Hook).or(task.map(Step::Task)).or_else(|| {
            (self.config_hash != Some(hash))
                .then_some(Hook::ConfigChanged { hash })
                .or((!self.started).then_some(Hook::Start))
                .or((told.has_metrics && !self.has_collected_metrics)
                    .then_some(Hook::CollectMetrics))
                .or_else(|| self.membership_change(told))
                .or_else(|| self.data_change(told))
                .or_else(|| self.secret_change(told))
                .map(Step::Hook)
        })
    }

    pub fn has_started(&self) -> bool {
        self.started
    }

    pub fn is_behind(&self, told: &Snapshot) -> bool {
        told.charm_version > self.charm_version
    }

    /// A charm that is forced on a unit in error is not told of the upgrade.
    pub fn record_fetch(&mut self, version: u64, is_forced: bool) {
        self.charm_version = Some(version);
        self.upgrade_is_due |= self.installed && !is_forced;
    }

    /// Records that the hook has run.
    pub fn record(&mut self, hook: &Hook) {
        match hook {
            Hook::Install => self.installed = true,
            Hook::LeaderElected => self.leads = Some(true),
            Hook::LeaderSettingsChanged { version } => {
                (self.leads, self.leader_settings_version) = (Some(false), *version)
            }
            Hook::UpdateStatus => {}
            Hook::Storage { id, attaches: true } => drop(self.storage.insert(id.clone())),
            Hook::Storage { id, attaches: false } => drop(self.storage.remove(id)),
            Hook::SecretChanged { uri, revision } => {
                self.secret_revisions.insert(uri.clone(), *revision);
            }
            Hook::UpgradeCharm => (self.upgrade_is_due, self.config_hash) = (false, None),
            Hook::ConfigChanged { hash } => self.config_hash = Some(*hash),
            Hook::CollectMetrics => self.has_collected_metrics = true,
            Hook::Start => self.started = true,
            Hook::Stop => self.stopped = true,
            Hook::Remove => self.removed = true,
            Hook::Relation { id, link, event } => {
                let Link { members, versions, .. } =
                    self.links.entry(*id).or_insert_with(|| link.clone());
                match event {
                    RelationEvent::Created => {}
                    RelationEvent::Joined(unit) => {
                        members.insert(unit.clone());
                        self.just_joined = Some((*id, unit.clone()));
                    }
                    RelationEvent::Changed(owner, version) => {
                        versions.insert(owner.clone(), *version);
                        self.just_joined = None;
                    }
                    RelationEvent::Departed(unit) => drop(members.remove(unit)),
                    RelationEvent::Broken => drop(self.links.remove(id)),
                }
            }
        }
    }

    fn new_relation(&self, told: &Snapshot) -> Option<Hook> {
        let (id, link) = told.links.iter().find(|(id, _)| !self.links.contains_key(id))?;
        let link = Link { members: BTreeSet::new(), versions: BTreeMap::new(), ..link.clone() };
        Some(Hook::Relation { id: *id, link, event: RelationEvent::Created })
    }

    fn leadership_change(&self, told: &Snapshot, series: Series) -> Option<Hook> {
        let version = told.leader_settings_version;
        let is_news = self.leads != Some(told.leads)
            || !told.leads && version != self.leader_settings_version;
        match told.leads {
            _ if !is_news => None,
            true => Some(Hook::LeaderElected),
            // 4.0 has no leader settings.
            false => (series < Series::V4_0).then_some(Hook::LeaderSettingsChanged { version }),
        }
    }

    fn storage_change(&self, told: &Snapshot) -> Option<Hook> {
        let id = told.storage.symmetric_difference(&self.storage).next()?;
        Some(Hook::Storage { id: id.clone(), attaches: told.storage.contains(id) })
    }

    fn data_change(&self, told: &Snapshot) -> Option<Hook> {
        self.links.iter().find_map(|(id, link)| {
            let mut versions = told.links.get(id)?.versions.iter();
            let (owner, version) =
                versions.find(|(owner, it)| link.versions.get(*owner).unwrap_or(&0) != *it)?;
            self.relation_hook(*id, RelationEvent::Changed(owner.clone(), *version))
        })
    }

    fn secret_change(&self, told: &Snapshot) -> Option<Hook> {
        let mut newer = told.newer_secrets.iter();
        let (uri, revision) =
            newer.find(|(uri, it)| self.secret_revisions.get(*uri) != Some(it))?;
        Some(Hook::SecretChanged { uri: uri.clone(), revision: *revision })
    }

    fn membership_change(&self, told: &Snapshot) -> Option<Hook> {
        if let Some((id, joined)) = &self.just_joined {
            let version =
                told.links.get(id).and_then(|link| link.versions.get(joined)).unwrap_or(&0);
            return self.relation_hook(*id, RelationEvent::Changed(joined.clone(), *version));
        }
        self.links.iter().find_map(|(id, link)| {
            let Some(Link { members: present, .. }) = told.links.get(id) else {
                return self.relation_hook(*id, link.next_while_leaving());
            };
            let departed = link.members.difference(present).next();
            let joined = present.difference(&link.members).next();
            let event = departed.cloned().map(RelationEvent::Departed);
            self.relation_hook(*id, event.or(joined.cloned().map(RelationEvent::Joined))?)
        })
    }

    fn next_while_leaving(&self) -> Option<Hook> {
        // A peer relation is never reported as broken.
        let mut links =
            self.links.iter().filter(|(_, link)| !link.is_peer || !link.members.is_empty());
        (links.next().and_then(|(id, link)| self.relation_hook(*id, link.next_while_leaving())))
            .or(self.storage.first().cloned().map(|id| Hook::Storage { id, attaches: false }))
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
