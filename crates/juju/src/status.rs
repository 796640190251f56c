//! A model's status, as `Client.FullStatus` gives it on every series.

use std::collections::{BTreeMap, BTreeSet};

use formats::bundle::{Audience, CharmhubCharm, Endpoint};
use formats::channel::Channel;
use formats::names::{self, Base};
use jiff::Timestamp;
use serde::Deserialize;

use super::Refusal;
use super::facades::charms::split_charmhub_url;
use super::wire::{or_default, time};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Status {
    pub model: ModelDetails,
    #[serde(deserialize_with = "or_default")]
    pub applications: BTreeMap<String, Application>,
    #[serde(deserialize_with = "or_default")]
    pub machines: BTreeMap<String, Machine>,
    #[serde(deserialize_with = "or_default")]
    pub relations: Vec<Relation>,
    /// The model's offers, which are listed only if the user administers the model.
    #[serde(deserialize_with = "or_default")]
    pub offers: BTreeMap<String, Offer>,
    #[serde(rename = "remote-applications", deserialize_with = "or_default")]
    pub remote_applications: BTreeMap<String, RemoteApplication>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ModelDetails {
    pub name: String,
    pub region: String,
    pub version: String,
    #[serde(deserialize_with = "or_default")]
    pub(super) model_status: Detail,
    cloud_tag: String,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Application {
    /// Why Juju could not read the application. When it is set, every other field may be empty.
    pub err: Option<Refusal>,
    pub charm: String,
    pub charm_channel: String,
    charm_rev: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    base: WireBase,
    /// Empty or `alive`, then `dying` and `dead`.
    life: String,
    /// The number of units wanted, on Kubernetes.
    #[serde(rename = "int")]
    pub scale: u32,
    #[serde(deserialize_with = "or_default")]
    pub status: Detail,
    /// Empty for a subordinate, whose units are under their principals.
    #[serde(deserialize_with = "or_default")]
    pub units: BTreeMap<String, Unit>,
    #[serde(deserialize_with = "or_default")]
    pub subordinate_to: Vec<String>,
    /// The keys are endpoints, with the empty name for all of them.
    #[serde(deserialize_with = "or_default")]
    pub exposed_endpoints: BTreeMap<String, ExposedTo>,
    exposed: bool,
    pub workload_version: String,
    pub public_address: String,
    pub can_upgrade_to: String,
    /// The space of each endpoint, with the empty name for the default.
    #[serde(deserialize_with = "or_default")]
    pub endpoint_bindings: BTreeMap<String, String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ExposedTo {
    #[serde(deserialize_with = "or_default")]
    expose_to_cidrs: BTreeSet<String>,
    #[serde(deserialize_with = "or_default")]
    expose_to_spaces: BTreeSet<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Unit {
    #[serde(deserialize_with = "or_default")]
    pub agent_status: Detail,
    #[serde(deserialize_with = "or_default")]
    pub workload_status: Detail,
    /// The unit's old charm, which is set until the unit upgrades to its application's.
    pub charm: String,
    pub leader: bool,
    pub machine: String,
    /// Its pod, on Kubernetes.
    pub provider_id: String,
    #[serde(deserialize_with = "or_default")]
    pub opened_ports: Vec<String>,
    address: String,
    public_address: String,
    #[serde(deserialize_with = "or_default")]
    pub subordinates: BTreeMap<String, Unit>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Machine {
    #[serde(deserialize_with = "or_default")]
    pub agent_status: Detail,
    #[serde(deserialize_with = "or_default")]
    pub instance_status: Detail,
    pub constraints: String,
    pub hardware: String,
    pub hostname: String,
    pub dns_name: String,
    #[serde(deserialize_with = "or_default")]
    pub ip_addresses: Vec<String>,
    instance_id: String,
    #[serde(deserialize_with = "or_default")]
    base: WireBase,
    #[serde(deserialize_with = "or_default")]
    pub containers: BTreeMap<String, Machine>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Relation {
    pub id: u32,
    pub interface: String,
    /// `container` between a subordinate and its principal, and otherwise `global`.
    pub scope: String,
    #[serde(deserialize_with = "or_default")]
    pub status: Detail,
    #[serde(deserialize_with = "or_default")]
    pub endpoints: Vec<RelationEnd>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RelationEnd {
    pub application: String,
    pub name: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Offer {
    pub application_name: String,
    #[serde(deserialize_with = "or_default")]
    pub endpoints: BTreeMap<String, OfferedEndpoint>,
    pub total_connected_count: u32,
    pub active_connected_count: u32,
}

/// An offer that the model consumes.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct RemoteApplication {
    pub offer_url: String,
    #[serde(deserialize_with = "or_default")]
    pub endpoints: Vec<OfferedEndpoint>,
    #[serde(deserialize_with = "or_default")]
    pub status: Detail,
    life: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct OfferedEndpoint {
    pub name: String,
    pub interface: String,
    pub role: String,
}

/// A state and its message. States stay text, since Juju adds new ones.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Detail {
    pub status: String,
    pub info: String,
    #[serde(deserialize_with = "time")]
    pub since: Option<Timestamp>,
    life: String,
    /// Why Juju could not read the state. Every other field is then empty.
    pub(super) err: Option<Refusal>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct WireBase {
    name: String,
    channel: String,
}

impl Status {
    /// An application's units by number, wherever Juju lists them.
    pub fn units_of(&self, application: &str) -> Vec<(&str, &Unit)> {
        let Some(found) = self.applications.get(application) else { return Vec::new() };
        let attached = self.principals_of(found).flat_map(|principal| &principal.subordinates);
        let attached = attached.filter(|(name, _)| names::unit_order(name).0 == application);
        let units = found.units.iter().chain(attached);
        let mut units: Vec<_> = units.map(|(name, unit)| (name.as_str(), unit)).collect();
        units.sort_by_key(|(name, _)| names::unit_order(name));
        units
    }

    pub fn all_units(&self) -> impl Iterator<Item = (&str, &Unit)> {
        self.applications.keys().flat_map(|application| self.units_of(application))
    }

    /// Whether the unit still runs the charm from before a refresh. Juju 4 never reports this.
    pub fn is_outdated(&self, name: &str, unit: &Unit) -> bool {
        let application = self.applications.get(names::unit_order(name).0);
        !unit.charm.is_empty()
            && application.is_some_and(|application| application.charm != unit.charm)
    }

    pub fn unit(&self, name: &str) -> Option<&Unit> {
        let application = self.applications.get(names::unit_order(name).0)?;
        let attached = || {
            self.principals_of(application).find_map(|principal| principal.subordinates.get(name))
        };
        application.units.get(name).or_else(attached)
    }

    /// The unit that a subordinate unit is beside.
    pub fn principal_of(&self, unit: &str) -> Option<(&str, &Unit)> {
        let hosts = &self.applications.get(names::unit_order(unit).0)?.subordinate_to;
        let mut units =
            hosts.iter().filter_map(|name| self.applications.get(name)).flat_map(|it| &it.units);
        units
            .find(|(_, host)| host.subordinates.contains_key(unit))
            .map(|(name, host)| (&**name, host))
    }

    /// The units that a subordinate is attached to, or will be.
    pub fn principals_of<'a>(
        &'a self,
        subordinate: &'a Application,
    ) -> impl Iterator<Item = &'a Unit> {
        let principals =
            subordinate.subordinate_to.iter().filter_map(|name| self.applications.get(name));
        principals.flat_map(|principal| principal.units.values())
    }

    /// Machines by number, each followed by its containers.
    pub fn all_machines(&self) -> Vec<(&str, &Machine)> {
        let containers = self.machines.values().flat_map(|host| &host.containers);
        let all = self.machines.iter().chain(containers);
        let mut all: Vec<_> = all.map(|(id, machine)| (id.as_str(), machine)).collect();
        all.sort_by_cached_key(|(id, _)| names::machine_order(id));
        all
    }

    pub fn relations_between(&self, ends: &[Endpoint; 2]) -> impl Iterator<Item = &Relation> {
        self.relations.iter().filter(|relation| relation.joins(ends))
    }

    /// The units and containers on a machine.
    pub fn occupants(&self, id: &str) -> Vec<&str> {
        let units = self.applications.values().flat_map(|application| &application.units);
        let units = units.filter(|(_, unit)| unit.machine == id).map(|(name, _)| name);
        let containers = self.machine(id).into_iter().flat_map(|host| host.containers.keys());
        units.chain(containers).map(String::as_str).collect()
    }

    /// Finds a machine such as `0`, or a container such as `0/lxd/1`.
    pub fn machine(&self, id: &str) -> Option<&Machine> {
        let host = self.machines.get(id.split('/').next()?)?;
        if id.contains('/') { host.containers.get(id) } else { Some(host) }
    }
}

impl ModelDetails {
    pub fn cloud(&self) -> &str {
        self.cloud_tag.strip_prefix("cloud-").unwrap_or(&self.cloud_tag)
    }

    pub fn is_kubernetes(&self) -> bool {
        self.kind == "caas"
    }

    /// After a migration the old controller deletes its copy gradually, and shows what is left.
    pub(super) fn is_being_dismantled(&self) -> bool {
        let Detail { status, info, .. } = &self.model_status;
        status == "busy" && info.starts_with("migrating: successful")
    }

    /// Whether a unit whose hook has failed can come to look idle. Juju 4 sets a pod's agent to
    /// `idle` or `allocating` whenever the pod's state changes.
    pub fn hides_hook_errors(&self) -> bool {
        self.is_kubernetes() && !self.version.starts_with(['2', '3'])
    }

    /// Whether a forced refresh reaches a unit whose upgrade-charm has failed. Juju 4 ignores the
    /// force, but a pod is replaced all the same.
    pub fn refreshes_failed_units(&self) -> bool {
        self.is_kubernetes() || self.version.starts_with(['2', '3'])
    }
}

impl Application {
    pub fn life(&self) -> &str {
        life(&self.life)
    }

    pub fn is_alive(&self) -> bool {
        is_alive(&self.life)
    }

    /// Juju 2.9 reports `kubernetes` for a local charm on Kubernetes, which is not a base.
    pub fn base(&self) -> Option<Base> {
        let WireBase { name, channel } = &self.base;
        (!matches!(name.as_str(), "" | "kubernetes")).then(|| Base::new(name, channel))
    }

    /// The application's charm, with its channel and revision, if the charm is from Charmhub.
    pub fn on_charmhub(&self) -> Option<CharmhubCharm> {
        let name = split_charmhub_url(&self.charm)?.0.to_owned();
        let channel = Channel::parse(&self.charm_channel).in_full();
        Some(CharmhubCharm { name, channel: Some(channel), revision: Some(self.revision()) })
    }

    /// Whom each endpoint is exposed to. The empty name stands for all endpoints.
    pub fn exposure(&self) -> BTreeMap<String, Audience> {
        if self.exposed && self.exposed_endpoints.is_empty() {
            return [(String::new(), Audience::default())].into();
        }
        let audience = |to: &ExposedTo| Audience {
            cidrs: to.expose_to_cidrs.clone(),
            spaces: to.expose_to_spaces.clone(),
        };
        self.exposed_endpoints.iter().map(|(name, to)| (name.clone(), audience(to))).collect()
    }

    /// Older controllers give the revision only as the end of the charm's URL.
    pub fn revision(&self) -> u32 {
        let stated = self.charm_rev.and_then(|revision| revision.try_into().ok());
        stated.or_else(|| self.charm.rsplit('-').next()?.parse().ok()).unwrap_or_default()
    }
}

impl Machine {
    pub fn is_alive(&self) -> bool {
        is_alive(&self.agent_status.life)
    }

    pub fn base(&self) -> Option<Base> {
        (!self.base.name.is_empty()).then(|| Base::new(&self.base.name, &self.base.channel))
    }

    /// The instance id, which is empty until the cloud has provisioned the machine.
    pub fn instance_id(&self) -> &str {
        if self.instance_id == "pending" { "" } else { &self.instance_id }
    }

    /// The host's name or address, if this is a manual machine.
    pub fn manual_host(&self) -> Option<&str> {
        self.instance_id.strip_prefix("manual:")
    }

    pub fn has_started(&self) -> bool {
        self.agent_status.status == "started"
    }

    /// Why the cloud could not provision the machine, or why its agent failed.
    pub fn fault(&self) -> Option<&str> {
        let details = [&self.instance_status, &self.agent_status];
        let failed = details.into_iter().find(|detail| detail.status.ends_with("error"));
        failed.map(|detail| detail.info.as_str())
    }

    pub fn is_unstarted_host(&self) -> bool {
        self.manual_host().is_some() && self.agent_status.status == "pending"
    }
}

impl RemoteApplication {
    pub fn is_alive(&self) -> bool {
        is_alive(&self.life)
    }
}

impl Relation {
    pub fn applications(&self) -> impl Iterator<Item = &str> {
        self.endpoints.iter().map(|end| end.application.as_str())
    }

    pub fn has(&self, application: &str) -> bool {
        self.applications().any(|name| name == application)
    }

    /// Whether the relation joins these ends. An end with no endpoint name matches any endpoint of
    /// its application.
    pub fn joins(&self, ends: &[Endpoint; 2]) -> bool {
        let is = |end: &RelationEnd, wanted: &Endpoint| {
            end.application == wanted.application
                && wanted.name.as_ref().is_none_or(|name| *name == end.name)
        };
        ends.iter().all(|wanted| self.endpoints.iter().any(|end| is(end, wanted)))
    }
}

impl Unit {
    pub fn life(&self) -> &str {
        life(&self.agent_status.life)
    }

    pub fn is_alive(&self) -> bool {
        is_alive(&self.agent_status.life)
    }

    /// A failed hook shows in the workload's status, and leaves the agent idle.
    pub fn has_failed_hook(&self) -> bool {
        self.workload_status.status == "error"
    }

    pub fn is_running_action(&self) -> bool {
        self.agent_status.status == "executing"
            && self.agent_status.info.starts_with("running action ")
    }

    /// When the unit's agent last changed status, or a hook last failed.
    pub fn last_activity(&self) -> Option<Timestamp> {
        let failure = self.workload_status.since.filter(|_| self.has_failed_hook());
        self.agent_status.since.max(failure)
    }

    pub fn address(&self) -> &str {
        if self.public_address.is_empty() { &self.address } else { &self.public_address }
    }
}

pub(super) fn is_alive(life: &str) -> bool {
    matches!(life, "" | "alive")
}

fn life(word: &str) -> &str {
    if word.is_empty() { "alive" } else { word }
}
