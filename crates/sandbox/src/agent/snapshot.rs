//! What the controller has told an agent. It lags behind the model while tests delay hooks.

use std::collections::{BTreeMap, BTreeSet};

use crate::Series;
use crate::model::{Relation, Resolution, State, Unit};

#[derive(Default, PartialEq)]
pub struct Snapshot {
    pub is_dying: bool,
    pub leads: bool,
    /// This is `None` while no pod can be made for the application's charm.
    pub charm_version: Option<u64>,
    /// Whether a unit in error takes that charm too.
    pub is_charm_forced: bool,
    pub config_hash: u64,
    pub has_metrics: bool,
    pub resolution: Option<Resolution>,
    /// The relations that the unit should be in, by id.
    pub links: BTreeMap<u32, Link>,
    /// The ids of the storage that the unit is to have.
    pub storage: BTreeSet<String>,
    /// The latest revision of each secret of which the unit reads an older one.
    pub newer_secrets: BTreeMap<String, u32>,
    pub leader_settings_version: u64,
}

/// One unit's side of a relation.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub endpoint: String,
    pub far_application: String,
    pub is_peer: bool,
    /// The remote units.
    pub members: BTreeSet<String>,
    /// The version of the data of each remote unit and application that has published any.
    pub versions: BTreeMap<String, u64>,
}

impl Snapshot {
    pub fn of(state: &State, unit: &str, series: Series) -> Option<Self> {
        let unit = state.units.get(unit)?;
        let application = state.applications.get(&unit.application)?;
        let relations = state.relations.values().filter(|relation| relation.lifecycle.is_alive());
        let links =
            relations.filter_map(|relation| Some((relation.id, link(state, relation, unit)?)));
        let has_no_pod = state.on_kubernetes && application.lacks_image();
        let storage = state.stores.all().filter(|it| it.owner() == Some(&unit.name));
        let newer_secrets = state.secrets.all().filter_map(|(uri, secret)| {
            let latest = secret.latest_revision();
            (secret.consumers.get(&unit.name)?.revision < latest).then(|| (uri.clone(), latest))
        });
        Some(Self {
            is_dying: !unit.is_alive(),
            leads: state.is_leader(unit),
            charm_version: (!has_no_pod).then_some(application.charm_version),
            // A pod is replaced, and so gets the new charm, even if its hook has failed.
            is_charm_forced: application.force_units || state.on_kubernetes,
            config_hash: application.config_hash,
            has_metrics: series == Series::V2_9
                && application.code.local().is_some_and(|charm| !charm.metadata.metrics.is_empty()),
            resolution: unit.resolution,
            links: links.collect(),
            storage: storage.filter(|it| !it.is_detaching).map(|it| it.id()).collect(),
            newer_secrets: newer_secrets.collect(),
            leader_settings_version: application.leader_settings.version,
        })
    }
}

fn link(state: &State, relation: &Relation, unit: &Unit) -> Option<Link> {
    let (own, far) = relation.seen_from(&unit.application)?;
    let members: BTreeSet<_> =
        state.counterparts(unit, relation).map(|it| it.name.clone()).collect();
    let bags = relation
        .bags
        .iter()
        .filter(|(owner, _)| members.contains(*owner) || **owner == far.application);
    concerns(state, relation, unit).then(|| Link {
        versions: bags.map(|(owner, bag)| (owner.clone(), bag.version)).collect(),
        endpoint: own.name.clone(),
        far_application: far.application.clone(),
        is_peer: own.is_same(far),
        members: members.clone(),
    })
}

/// A subordinate unit stays out of its application's container-scoped relations to
/// other principals.
fn concerns(state: &State, relation: &Relation, unit: &Unit) -> bool {
    let principal = unit.principal.as_ref().and_then(|name| state.units.get(name));
    let (Some(principal), true) = (principal, relation.is_container_scoped()) else { return true };
    relation.ends.iter().all(|end| {
        end.application == principal.application
            || state.applications.get(&end.application).is_some_and(|app| app.is_subordinate())
    })
}
