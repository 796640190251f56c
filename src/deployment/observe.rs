//! Asks the controller for all that the planner compares.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;

use formats::bundle::{CharmhubCharm, Endpoint, Offer};
use formats::names::{is_machine, unit_order};
use formats::offer_url::OfferUrl;
use futures::{StreamExt, TryStreamExt, stream};
use juju::status::Status;
use juju::{
    Annotations, ApplicationConfig, Controller, Entity, Error, Model, Refusal, ResourceSpec, status,
};

use super::live::{Live, LiveApplication, LiveOffer, LiveOption, is_relation};
use crate::inventory::models::FoundModel;
use crate::inventory::workloads::{Charm, Footprint, Workload};

const CONCURRENT_READS: usize = 16;
const TRUST: &str = "trust";

/// The answers to reads that were made while the status was being read. What is missing here, or
/// failed, is read afterwards.
#[derive(Default)]
pub struct HeadStart {
    configs: BTreeMap<String, ApplicationConfig>,
    /// By an application's name or a machine's id.
    annotations: BTreeMap<String, Annotations>,
    default_space: Option<String>,
    skips_resources: bool,
}

impl HeadStart {
    /// For a model that is only to be compared with `wanted`.
    pub async fn to_compare(model: &Model, wanted: &Workload, footprint: &Footprint) -> Self {
        let read =
            async |name: &String| Some((name.clone(), model.application_config(name).await.ok()?));
        let reads = stream::iter(Vec::from_iter(wanted.applications.keys().map(read)));
        let configs = reads.buffer_unordered(CONCURRENT_READS).filter_map(ready).collect();
        let names = wanted.applications.keys().chain(footprint.machines.values());
        let names = Vec::from_iter(names.map(String::as_str));
        let (configs, annotations, default_space) =
            tokio::join!(configs, annotations(model, &names), model.default_space());
        Self {
            configs,
            annotations: annotations.unwrap_or_default(),
            default_space: default_space.ok(),
            // Only a resource that the workload names can differ from it.
            skips_resources: wanted.applications.values().all(|it| it.resources.is_empty()),
        }
    }
}

pub async fn observe_now(controller: &Controller, place: &FoundModel) -> Result<Live, Error> {
    let model = controller.model(&place.uuid);
    observe(controller, &model, &place.name, &*model.status().await?, HeadStart::default()).await
}

/// `name` is the model's, written `owner/name`.
pub async fn observe(
    controller: &Controller,
    model: &Arc<Model>,
    name: &str,
    status: &Status,
    mut known: HeadStart,
) -> Result<Live, Error> {
    let (staying, dying): (Vec<_>, Vec<_>) =
        status.applications.iter().partition(|(_, app)| app.is_alive());
    let (saas, dying_saas): (Vec<_>, Vec<_>) =
        status.remote_applications.iter().partition(|(_, remote)| remote.is_alive());
    let url = |text: &str| text.parse().ok().map(|url: OfferUrl| url.seen_from(controller.name()));
    let machines = status.machines.iter().filter(|(_, machine)| machine.is_alive());
    let departing = dying.iter().map(|entry| entry.0).chain(dying_saas.iter().map(|entry| entry.0));
    let mut live = Live {
        kubernetes: status.model.is_kubernetes(),
        user: controller.user().to_owned(),
        machines: machines.map(|(id, _)| (id.clone(), BTreeMap::new())).collect(),
        relations: relations(status),
        saas: saas
            .into_iter()
            .map(|(name, remote)| (name.clone(), url(&remote.offer_url)))
            .collect(),
        departing: departing.cloned().collect(),
        ..Live::default()
    };
    if staying.is_empty() && live.machines.is_empty() {
        return Ok(live);
    }

    let names = Vec::from_iter(staying.iter().map(|(name, _)| name.as_str()));
    let reads = staying
        .iter()
        .map(|(name, found)| application(model, name, found, known.configs.remove(*name)));
    let applications = concurrently(reads.collect());
    let early = async { Ok(in_bulk(model, &names, &live.machines, &known).await) };
    let default_space = async {
        match known.default_space.clone() {
            Some(space) => Ok(space),
            None => model.default_space().await,
        }
    };
    let offers = async {
        if status.offers.is_empty() { Ok(Vec::new()) } else { controller.offers(name).await }
    };
    let (applications, offers, default_space, early) =
        tokio::try_join!(applications, offers, default_space, early)?;
    live.applications = applications.into_iter().flatten().collect();
    live.offers = offers.into_iter().map(offer).collect();
    live.default_space = default_space;

    // An application that has gone since the status was read spoils the calls that named it.
    let left = Vec::from_iter(live.applications.keys().map(String::as_str));
    let (annotations, resources) =
        if left == names { early? } else { in_bulk(model, &left, &live.machines, &known).await? };
    for (application, resources) in live.applications.values_mut().zip(resources) {
        application.resources = revisions(resources);
    }
    known.annotations.extend(annotations);
    let applications = live.applications.iter_mut().map(|(name, app)| (name, &mut app.annotations));
    for (name, slot) in applications.chain(&mut live.machines) {
        *slot = known.annotations.remove(name).unwrap_or_default();
    }
    Ok(live)
}

/// The annotations that are not yet known, and the applications' resources.
async fn in_bulk(
    model: &Model,
    applications: &[&str],
    machines: &BTreeMap<String, Annotations>,
    known: &HeadStart,
) -> Result<(BTreeMap<String, Annotations>, Vec<BTreeMap<String, ResourceSpec>>), Error> {
    let names = applications.iter().copied().chain(machines.keys().map(String::as_str));
    let unknown = Vec::from_iter(names.filter(|name| !known.annotations.contains_key(*name)));
    let with_resources = if known.skips_resources { &[] } else { applications };
    tokio::try_join!(annotations(model, &unknown), model.resources(with_resources))
}

/// Each name is an application's, or a machine's id.
async fn annotations(
    model: &Model,
    names: &[&str],
) -> Result<BTreeMap<String, Annotations>, Error> {
    let entity =
        |name| if is_machine(name) { Entity::Machine(name) } else { Entity::Application(name) };
    let found = model.annotations(&Vec::from_iter(names.iter().copied().map(entity))).await?;
    Ok(names.iter().map(|&name| name.to_owned()).zip(found).collect())
}

/// Gives each deployed application that follows a channel the revision that it is at now.
pub async fn resolve_channels(
    model: &Model,
    live: &Live,
    wanted: &mut Workload,
) -> Result<(), Error> {
    let following = wanted.applications.iter_mut().filter_map(|(name, application)| {
        let Charm::Charmhub(charm) = &mut application.charm else { return None };
        let running = live.applications.get(name)?.charmhub.as_ref()?;
        (running.name == charm.name && charm.revision.is_none()).then_some((name, charm))
    });
    let resolve = async |name: &str, charm: &mut CharmhubCharm| {
        let current = model.downloaded_charm_of(name).await?;
        let latest = model.find_successor(&current, charm.channel.as_deref(), None).await?;
        *charm = latest.on_charmhub().unwrap_or_else(|| charm.clone());
        Ok(())
    };
    concurrently(following.map(|(name, charm)| resolve(name, charm)).collect()).await.map(drop)
}

/// Pins an applied workload to the revisions, bases and endpoints that the controller chose, so
/// that applying it later gives the same result.
pub async fn pin_to_model(
    model: &Model,
    status: &Status,
    applied: &Workload,
) -> Result<Workload, Error> {
    let mut pinned = applied.clone();
    let mut from_store = Vec::new();
    for (name, application) in &mut pinned.applications {
        let Some(found) = status.applications.get(name) else { continue };
        application.base = found.base().or(application.base.take());
        if let (Charm::Charmhub(charm), Some(running)) =
            (&mut application.charm, found.on_charmhub())
        {
            *charm = running;
            from_store.push((name.as_str(), &mut application.resources));
        }
    }
    let names: Vec<&str> = from_store.iter().map(|(name, _)| *name).collect();
    for ((_, resources), has) in from_store.into_iter().zip(model.resources(&names).await?) {
        resources.pin(&revisions(has));
    }

    let existing = relations(status);
    let in_full = |ends: &[Endpoint; 2]| match existing
        .values()
        .filter(|relation| is_relation(ends, relation))
        .collect::<Vec<_>>()[..]
    {
        [only] => only.clone(),
        _ => ends.clone(),
    };
    pinned.relations = applied.relations.iter().map(in_full).collect();
    pinned.warnings.clear();
    Ok(pinned)
}

/// Reads one application, or returns `None` if it was removed after the status was read.
async fn application(
    model: &Model,
    name: &str,
    found: &status::Application,
    config: Option<ApplicationConfig>,
) -> Result<Option<(String, LiveApplication)>, Error> {
    let config = match config {
        Some(config) => config,
        None => match model.application_config(name).await {
            Err(error) if error.is(Refusal::is_not_found) => return Ok(None),
            config => config?,
        },
    };
    let subordinate = !found.subordinate_to.is_empty()
        || found.units.is_empty() && model.charm_metadata(&found.charm).await?.subordinate;
    let mut units: Vec<_> = found.units.iter().filter(|(_, unit)| unit.is_alive()).collect();
    units.sort_by_key(|(name, _)| unit_order(name));

    let trust = config.is_trusted();
    let jujus = config.juju.into_iter().filter(|(key, _)| key != TRUST);
    let options = config.charm.into_iter().chain(jujus).map(|(key, setting)| {
        (key, LiveOption { is_set: setting.is_users(), value: setting.value })
    });
    let mut constraints = config.constraints;
    constraints.0.retain(|_, value| !value.is_null());
    let live = LiveApplication {
        url: found.charm.clone(),
        charmhub: found.on_charmhub(),
        base: found.base(),
        subordinate,
        scale: found.scale,
        units: units.into_iter().map(|(name, unit)| (name.clone(), unit.machine.clone())).collect(),
        options: options.collect(),
        trust,
        constraints,
        bindings: config.bindings,
        exposure: found.exposure(),
        ..LiveApplication::default()
    };
    Ok(Some((name.to_owned(), live)))
}

/// The relations among the model's own applications and the offers that it consumes.
fn relations(status: &Status) -> BTreeMap<u32, [Endpoint; 2]> {
    let end = |end: &status::RelationEnd| {
        let name = &end.application;
        let is_known =
            status.applications.contains_key(name) || status.remote_applications.contains_key(name);
        is_known.then(|| Endpoint { application: name.clone(), name: Some(end.name.clone()) })
    };
    let pairs = status.relations.iter().filter_map(|relation| {
        let [first, second] = &relation.endpoints[..] else { return None };
        let mut ends = [end(first)?, end(second)?];
        ends.sort();
        Some((relation.id, ends))
    });
    pairs.collect()
}

fn offer(found: juju::Offer) -> (String, LiveOffer) {
    let offer = Offer {
        endpoints: found.endpoints.into_iter().map(|endpoint| endpoint.name).collect(),
        acl: found.users.into_iter().map(|grant| (grant.user, grant.access)).collect(),
    };
    let (application, in_use) = (found.application_name, !found.connections.is_empty());
    (found.offer_name, LiveOffer { application, offer, in_use })
}

fn revisions(resources: BTreeMap<String, ResourceSpec>) -> BTreeMap<String, Option<u32>> {
    resources.into_iter().map(|(name, spec)| (name, spec.store_revision())).collect()
}

async fn concurrently<T>(
    reads: Vec<impl Future<Output = Result<T, Error>>>,
) -> Result<Vec<T>, Error> {
    stream::iter(reads).buffer_unordered(CONCURRENT_READS).try_collect().await
}
