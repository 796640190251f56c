//! Everything in a model, and the rules that hold between its parts.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use formats::charm::Role;
use formats::names;
use jiff::Timestamp;
use uuid::Uuid;

use super::relation::{self, Side};
use super::tasks::Tasks;
use super::{
    Annotated, Annotations, Application, Code, Constraints, DEFAULT_SPACE, End, Lifecycle,
    LocalCharm, Machine, MachineId, Offer, Placement, Relation, RemoteApplication, Resource,
    Secrets, Status, Stores, Unit,
};
use crate::error::{Error, Result};

pub(super) const MAX_STORAGE_COUNT: u64 = 100;

pub struct State {
    pub on_kubernetes: bool,
    pub lifecycle: Lifecycle,
    pub status: Status,
    /// By URL.
    pub charms: HashMap<String, Code>,
    /// The URLs of the store charms of which the controller has only the metadata so far.
    pub downloading: HashSet<String>,
    pub applications: BTreeMap<String, Application>,
    pub units: BTreeMap<String, Unit>,
    pub relations: BTreeMap<u32, Relation>,
    pub machines: BTreeMap<MachineId, Machine>,
    pub offers: BTreeMap<String, Offer>,
    pub remote_applications: BTreeMap<String, RemoteApplication>,
    pub annotations: BTreeMap<Annotated, Annotations>,
    pub secrets: Secrets,
    /// Public keys, as lines of `authorized_keys`.
    pub ssh_keys: Vec<String>,
    pub stores: Stores,
    pub constraints: Constraints,
    /// The spaces that users have made.
    pub spaces: BTreeSet<String>,
    /// The space of the one subnet.
    pub subnet_space: String,
    /// Whether a test keeps the model listed once it is dead.
    pub lingers: bool,
    /// Why a volume will not go, while a test holds it.
    pub held_volume: Option<String>,
    pub tasks: Tasks,
    /// Units that have a name and a machine, and do not show yet.
    pub(super) arriving: Vec<Unit>,
    /// By pending id.
    pub(super) pending_resources: HashMap<String, Resource>,
    /// The next number of each kind. As in Juju, none is used twice.
    sequences: HashMap<String, u32>,
}

impl State {
    pub fn new(on_kubernetes: bool) -> Self {
        Self {
            on_kubernetes,
            lifecycle: Lifecycle::default(),
            status: Status::new("available", ""),
            charms: HashMap::new(),
            downloading: HashSet::new(),
            applications: BTreeMap::new(),
            units: BTreeMap::new(),
            relations: BTreeMap::new(),
            machines: BTreeMap::new(),
            offers: BTreeMap::new(),
            remote_applications: BTreeMap::new(),
            annotations: BTreeMap::new(),
            secrets: Secrets::default(),
            ssh_keys: Vec::new(),
            stores: Stores::default(),
            constraints: Constraints::default(),
            spaces: BTreeSet::new(),
            subnet_space: DEFAULT_SPACE.to_owned(),
            lingers: false,
            held_volume: None,
            tasks: Tasks::default(),
            arriving: Vec::new(),
            pending_resources: HashMap::new(),
            sequences: HashMap::new(),
        }
    }

    pub fn charm(&self, url: &str) -> Result<&Code> {
        self.charms.get(url).ok_or_else(|| Error::not_found(format!("charm {url:?}")))
    }

    pub fn application(&self, name: &str) -> Result<&Application> {
        self.applications.get(name).ok_or_else(|| Error::not_found(format!("application {name:?}")))
    }

    pub fn application_mut(&mut self, name: &str) -> Result<&mut Application> {
        let found = self.applications.get_mut(name);
        found.ok_or_else(|| Error::not_found(format!("application {name:?}")))
    }

    pub fn unit(&self, name: &str) -> Result<&Unit> {
        self.units.get(name).ok_or_else(|| Error::not_found(format!("unit {name:?}")))
    }

    pub fn unit_mut(&mut self, name: &str) -> Result<&mut Unit> {
        self.units.get_mut(name).ok_or_else(|| Error::not_found(format!("unit {name:?}")))
    }

    /// The charm of a unit's application, if that is no placeholder.
    pub fn charm_of(&self, unit: &str) -> Option<&Arc<LocalCharm>> {
        self.applications.get(&self.units.get(unit)?.application)?.code.local()
    }

    pub fn units_of<'a>(&'a self, application: &'a str) -> impl Iterator<Item = &'a Unit> {
        let following = self.units.range(format!("{application}/")..).map(|(_, unit)| unit);
        following.take_while(move |unit| unit.application == application)
    }

    pub fn subordinates_of<'a>(&'a self, unit: &'a str) -> impl Iterator<Item = &'a Unit> {
        self.units.values().filter(move |other| other.principal.as_deref() == Some(unit))
    }

    pub fn occupants(&self, machine: MachineId) -> impl Iterator<Item = &Unit> {
        self.units.values().chain(&self.arriving).filter(move |unit| unit.machine == Some(machine))
    }

    /// A unit has no agent until its machine has started, or its pod's images are known.
    pub fn has_agent(&self, unit: &Unit) -> bool {
        match unit.machine {
            Some(id) => self.machines.get(&id).is_some_and(Machine::has_started),
            None if unit.charm_url.is_some() => true,
            None => !self.applications.get(&unit.application).is_some_and(Application::lacks_image),
        }
    }

    pub fn is_downloading(&self, application: &str) -> bool {
        let application = self.applications.get(application);
        application.is_some_and(|application| self.downloading.contains(&application.origin.url))
    }

    /// The download starts now, unless the model has the charm already.
    pub fn add_store_charm(&mut self, url: &str, code: Code) {
        if self.charms.insert(url.to_owned(), code).is_none() {
            self.downloading.insert(url.to_owned());
        }
    }

    /// The status of the unit that is worst off, or `unknown` if there is none. Among equals
    /// Juju takes any one, so the message and the time can change from call to call.
    pub fn derived_status(&self, application: &Application) -> Status {
        let statuses = self.units_of(&application.name).map(Unit::shown_workload);
        let worst = statuses.min_by_key(|status| (status.rank(), Uuid::new_v4())).cloned();
        worst.unwrap_or_else(|| Status::since(application.created, "unknown", ""))
    }

    pub fn is_leader(&self, unit: &Unit) -> bool {
        let application = self.applications.get(&unit.application);
        application.is_some_and(|application| application.leader.as_ref() == Some(&unit.name))
    }

    /// The version that the application's units report, if any does.
    pub fn workload_version<'a>(&'a self, application: &'a str) -> &'a str {
        let mut versions = self.units_of(application).map(|unit| unit.workload_version.as_str());
        versions.find(|version| !version.is_empty()).unwrap_or_default()
    }

    /// The units that `unit` can see in a relation.
    pub fn counterparts<'a>(
        &'a self,
        unit: &'a Unit,
        relation: &'a Relation,
    ) -> impl Iterator<Item = &'a Unit> {
        let far = relation.seen_from(&unit.application).map(|(_, far)| &far.application);
        far.into_iter().flat_map(|far| self.units_of(far)).filter(move |other| {
            other.name != unit.name
                && other.scopes.contains(&relation.id)
                && (!relation.is_container_scoped() || other.container() == unit.container())
        })
    }

    /// Returns the charm's URL. Its revision is the next free one, or `revision` if that is higher.
    pub fn add_charm(&mut self, stem: &str, revision: u32, charm: LocalCharm) -> String {
        let next = self.sequences.entry(stem.to_owned()).or_default();
        let revision = revision.max(*next);
        *next = revision.saturating_add(1);
        let url = format!("{stem}-{revision}");
        self.charms.insert(url.clone(), Code::Local(Arc::new(charm)));
        url
    }

    pub fn add_application(
        &mut self,
        mut application: Application,
        units: usize,
        placements: &[Placement],
    ) -> Result<()> {
        let name = application.name.clone();
        self.check_new_application(&application)
            .and_then(|()| self.check_new_units(&application, units, placements))
            .map_err(|error| error.context(format!("cannot add application {name:?}")))?;
        if application.code.local().is_none() && units == 0 {
            application.status = Some(Code::placeholder_status());
        }
        self.applications.insert(name.clone(), application);
        self.relate_peers(&name);
        match self.on_kubernetes {
            true => self.set_scale(&name, units),
            false => self.add_units(&name, units, placements).map(drop),
        }
    }

    /// Each side is written `application` or `application:endpoint`.
    pub fn add_relation(&mut self, first: &str, second: &str) -> Result<&Relation> {
        let (first, second) = (self.side(first)?, self.side(second)?);
        let ends = relation::infer(&first, &second)?;
        let key = relation::key_of(&ends);
        let refuse = |error: Error| Err(error.context(format!("cannot add relation {key:?}")));
        if ends.iter().all(|end| self.remote_applications.contains_key(&end.application)) {
            return refuse(Error::not_supported("relation between saas applications"));
        }
        let existing = self.relations.values().find(|relation| relation.joins(&ends));
        if let Err(error) = self.check_alive() {
            return refuse(error);
        } else if let Some(dying) = [first, second].iter().find(|side| !side.lifecycle.is_alive()) {
            return refuse(Error::new(format!("application {:?} is not alive", dying.application)));
        } else if let Some(existing) = existing {
            return refuse(match existing.lifecycle.is_alive() {
                true => Error::already_exists(format!("relation {key}")),
                false => Error::coded(
                    "already exists",
                    format!("relation {key} is dying, but not yet removed"),
                ),
            });
        }
        Ok(self.insert_relation(ends))
    }

    /// Finds a relation's id from its two sides, written as for [`Self::add_relation`].
    pub fn relation_between(&self, first: &str, second: &str) -> Result<u32> {
        let sides = [self.side(first)?, self.side(second)?];
        let is_meant = |relation: &&Relation| {
            sides.iter().all(|side| relation.ends.iter().any(|end| side.covers(end)))
        };
        let found: Vec<&Relation> = self.relations.values().filter(is_meant).collect();
        match found.as_slice() {
            [relation] if sides[0].application != sides[1].application => Ok(relation.id),
            [_, _, ..] => Err(Error::new(format!("ambiguous relation: \"{first} {second}\""))),
            _ => {
                let key = relation::key_of(&relation::infer(&sides[0], &sides[1])?);
                Err(Error::not_found(format!("relation {key:?}")))
            }
        }
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        if self.lifecycle.is_alive() { Ok(()) } else { Err(Error::new("model is no longer alive")) }
    }

    /// Gives each peer endpoint of the application's charm its relation, if it has none yet.
    pub(super) fn relate_peers(&mut self, application: &str) {
        let declared = self.applications.get(application).into_iter().flat_map(End::declared_by);
        let peers = declared.filter(|end| end.endpoint.role == Role::Peer).map(|end| vec![end]);
        let missing: Vec<_> = peers
            .filter(|ends| !self.relations.values().any(|relation| relation.joins(ends)))
            .collect();
        for ends in missing {
            self.insert_relation(ends);
        }
    }

    pub(super) fn next_number(&mut self, kind: &str) -> u32 {
        let next = self.sequences.entry(kind.to_owned()).or_default();
        std::mem::replace(next, next.saturating_add(1))
    }

    fn check_new_application(&self, application: &Application) -> Result<()> {
        if names::check_application(&application.name).is_err() {
            Err(Error::new("invalid name"))
        } else if self.applications.contains_key(&application.name) {
            Err(Error::already_exists("application"))
        } else if self.remote_applications.contains_key(&application.name) {
            Err(Error::already_exists("saas application with same name"))
        } else if application.storage.values().any(|store| store.count > MAX_STORAGE_COUNT) {
            Err(Error::over_limit(MAX_STORAGE_COUNT as usize, "instances of a store"))
        } else {
            self.check_alive()
        }
    }

    fn side<'a>(&'a self, text: &'a str) -> Result<Side<'a>> {
        let (name, endpoint) = match text.split_once(':') {
            None => (text, None),
            Some((_, "")) => return Err(Error::new(format!("invalid endpoint {text:?}"))),
            Some((name, endpoint)) => (name, Some(endpoint)),
        };
        match self.remote_applications.get(name) {
            Some(remote) => Ok(remote.side(name, endpoint)),
            None => Ok(Side::of(self.application(name)?, endpoint)),
        }
    }

    fn insert_relation(&mut self, ends: Vec<End>) -> &Relation {
        let id = self.next_number("relation");
        let relation = Relation {
            id,
            ends,
            lifecycle: Lifecycle::default(),
            created: Timestamp::now(),
            bags: BTreeMap::new(),
        };
        self.relations.entry(id).or_insert(relation)
    }
}
