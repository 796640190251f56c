//! Everything in a model, and the rules that hold between its parts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::relation::{self, Side};
use super::tasks::Tasks;
use super::{Application, Code, End, Life, LocalCharm, Relation, Status, Unit};
use crate::formats::charm::Role;
use crate::formats::names::{self, Base};
use crate::sandbox::error::{Error, Result};

const MAX_UNITS: usize = 2000;

pub struct State {
    pub life: Life,
    pub status: Status,
    /// When a forced destruction stops waiting for units to leave by themselves.
    pub force_at: Option<Instant>,
    /// By URL.
    pub charms: HashMap<String, Arc<LocalCharm>>,
    pub applications: BTreeMap<String, Application>,
    pub units: BTreeMap<String, Unit>,
    pub relations: BTreeMap<u32, Relation>,
    pub machines: BTreeMap<u32, Machine>,
    pub tasks: Tasks,
    /// The next number of each kind. As in Juju, none is used twice.
    sequences: HashMap<String, u32>,
}

/// Only a record: every unit runs on this host.
pub struct Machine {
    pub base: Base,
    pub created: Timestamp,
}

impl Default for State {
    fn default() -> Self {
        Self {
            life: Life::Alive,
            status: Status::new("available", ""),
            force_at: None,
            charms: HashMap::new(),
            applications: BTreeMap::new(),
            units: BTreeMap::new(),
            relations: BTreeMap::new(),
            machines: BTreeMap::new(),
            tasks: Tasks::default(),
            sequences: HashMap::new(),
        }
    }
}

impl State {
    pub fn application(&self, name: &str) -> Result<&Application> {
        self.applications.get(name).ok_or_else(|| Error::not_found(format!("application {name:?}")))
    }

    pub fn unit(&self, name: &str) -> Result<&Unit> {
        self.units.get(name).ok_or_else(|| Error::not_found(format!("unit {name:?}")))
    }

    pub fn unit_mut(&mut self, name: &str) -> Result<&mut Unit> {
        self.units.get_mut(name).ok_or_else(|| Error::not_found(format!("unit {name:?}")))
    }

    /// The local charm that a unit runs, if it exists and is no placeholder.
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

    /// The status of the unit that is worst off, or `unknown` if there is none.
    pub fn derived_status(&self, application: &Application) -> Status {
        let statuses = self.units_of(&application.name).map(Unit::shown_workload);
        let worst = statuses.min_by_key(|status| status.rank()).cloned();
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
        self.charms.insert(url.clone(), Arc::new(charm));
        url
    }

    pub fn add_application(&mut self, mut application: Application) -> Result<()> {
        let name = application.name.clone();
        let refuse = |error: Error| Err(error.context(format!("cannot add application {name:?}")));
        let wanted: usize = self.applications.values().map(|other| other.scale).sum();
        if names::check_application(&name).is_err() {
            return refuse(Error::new("invalid name"));
        } else if self.life != Life::Alive {
            return refuse(Error::new("model is no longer alive"));
        } else if self.applications.contains_key(&name) {
            return refuse(Error::already_exists("application"));
        } else if wanted.saturating_add(application.scale) > MAX_UNITS {
            return refuse(Error::over_limit(MAX_UNITS, "units in a model"));
        }
        if application.code.local().is_none() && application.scale == 0 {
            application.status = Some(Code::placeholder_status());
        }
        for end in End::declared_by(&application).filter(|end| end.endpoint.role == Role::Peer) {
            self.insert_relation(vec![end]);
        }
        self.applications.insert(name, application);
        Ok(())
    }

    /// Each of the two is written `application` or `application:endpoint`.
    pub fn add_relation(&mut self, first: &str, second: &str) -> Result<&Relation> {
        let ends = relation::infer(self.side(first)?, self.side(second)?)?;
        let key = relation::key_of(&ends);
        let refuse = |error: Error| Err(error.context(format!("cannot add relation {key:?}")));
        let is_same = |other: &Relation| {
            ends.iter().all(|end| other.ends.iter().any(|other| other.is_same(end)))
        };
        if self.life != Life::Alive {
            return refuse(Error::new("model is no longer alive"));
        } else if self.relations.values().any(is_same) {
            return refuse(Error::already_exists(format!("relation {key}")));
        }
        Ok(self.insert_relation(ends))
    }

    /// Starts the model's destruction, or adds force to one that is under way.
    pub fn destroy(&mut self, force_at: Option<Instant>) {
        self.force_at = self.force_at.into_iter().chain(force_at).min();
        if self.life == Life::Alive {
            self.life = Life::Dying;
            self.status = Status::new("destroying", "");
            self.applications.values_mut().for_each(|application| application.life = Life::Dying);
        }
    }

    pub(super) fn next_number(&mut self, kind: &str) -> u32 {
        let next = self.sequences.entry(kind.to_owned()).or_default();
        std::mem::replace(next, next.saturating_add(1))
    }

    fn side<'a>(&'a self, text: &'a str) -> Result<Side<'a>> {
        match text.split_once(':') {
            None => Ok((self.application(text)?, None)),
            Some((_, "")) => Err(Error::new(format!("invalid endpoint {text:?}"))),
            Some((application, endpoint)) => Ok((self.application(application)?, Some(endpoint))),
        }
    }

    fn insert_relation(&mut self, ends: Vec<End>) -> &Relation {
        let id = self.next_number("relation");
        self.relations.entry(id).or_insert(Relation { id, ends, created: Timestamp::now() })
    }
}
