//! Which applications to deploy, refresh and remove.

use std::collections::BTreeMap;

use formats::channel::Channel;
use formats::directives::StorageRequest;
use formats::listing;

use super::{Planner, Stage};
use crate::deployment::live::LiveApplication;
use crate::inventory::workloads::{Action, Application, Charm};

impl Planner<'_> {
    pub(super) fn applications(&mut self) {
        let Self { wanted, live, footprint, .. } = *self;
        if wanted.needs_kubernetes && !live.kubernetes {
            self.plan.obstacles.push("it needs Kubernetes, and the model is on machines".into());
        }
        for name in wanted.applications.keys().chain(wanted.saas.keys()) {
            if live.departing.contains(name) {
                self.plan.obstacles.push(format!("{name} is being removed; wait until it is gone"));
            }
        }
        for (name, application) in &wanted.applications {
            match live.applications.get(name) {
                Some(running) => self.update(name, application, running),
                None => self.deploy(name, application),
            }
        }

        let left = footprint.declared.applications.keys().filter(|name| {
            !wanted.applications.contains_key(*name) && live.applications.contains_key(*name)
        });
        for name in left {
            if self.policy.prune {
                self.add(Stage::RemoveApplications, Action::Remove.on(name));
            } else {
                self.plan.kept.insert(name.clone());
                let warning = format!("{name} has left the bundle, and stays until it is pruned");
                self.plan.warnings.push(warning);
            }
        }
    }

    fn deploy(&mut self, name: &str, wanted: &Application) {
        if self.live.saas.contains_key(name) && !self.footprint.declared.saas.contains_key(name) {
            self.plan
                .obstacles
                .push(format!("{name} is the name of a consumed offer in the model"));
        }
        let units = if wanted.provisions.placement.is_empty() { wanted.units } else { 0 };
        let charm = wanted.charm.to_string();
        self.add(Stage::Charms, Action::Deploy { charm, units }.on(name));
        self.annotations_and_exposure(name, wanted, &LiveApplication::default());
    }

    fn update(&mut self, name: &str, wanted: &Application, running: &LiveApplication) {
        if !self.footprint.declared.applications.contains_key(name) {
            self.take_over(&format!("application {name}"));
            self.plan.adopted.insert(name.to_owned());
        }
        if let (Some(base), Some(has)) = (&wanted.base, &running.base)
            && base != has
        {
            self.plan.obstacles.push(format!(
                "{name} runs on {has}, and Juju cannot move it to {base}; keep its base, or \
                 deploy it under another name"
            ));
        }

        let current = running.charm(name, self.footprint);
        let charm = (!is_same(&wanted.charm, &current, &running.url))
            .then(|| [current.to_string(), wanted.charm.to_string()]);
        let given = self.footprint.uploads.get(name).map(|uploads| &uploads.resources);
        let resources = wanted.resources.differing(given, &running.resources);
        let is_refreshed = charm.is_some();
        let storage = self.new_storage(name, wanted, is_refreshed);
        if is_refreshed || !resources.is_empty() {
            self.add(Stage::Charms, Action::Refresh { charm, resources, storage }.on(name));
        }
        self.settings(name, wanted, running, is_refreshed);
        self.annotations_and_exposure(name, wanted, running);
    }

    /// Juju fixes storage and devices when it deploys, except for a store that a new charm adds.
    fn new_storage(
        &mut self,
        name: &str,
        wanted: &Application,
        is_refreshed: bool,
    ) -> BTreeMap<String, StorageRequest> {
        let has = self.footprint.declared.applications.get(name).map(|app| &app.provisions);
        let is_known = has.is_some() && !self.footprint.inherited.contains(name);
        let (mut added, mut differing) = (BTreeMap::new(), Vec::new());
        for (store, request) in &wanted.provisions.storage {
            match has.and_then(|has| has.storage.get(store)) {
                Some(had) if had == request => {}
                None if is_refreshed && is_known => {
                    drop(added.insert(store.clone(), request.clone()))
                }
                _ => differing.push(store),
            }
        }
        let devices = wanted.provisions.devices.iter();
        let devices = devices
            .filter(|(key, device)| has.and_then(|has| has.devices.get(*key)) != Some(device));
        differing.extend(devices.map(|(key, _)| key));

        let keys = listing(&differing);
        match (differing.is_empty(), is_known) {
            (true, _) => {}
            (false, true) => self.plan.obstacles.push(format!(
                "the storage and devices of {name} are fixed once it is deployed ({keys}); keep \
                 them, or deploy it under another name"
            )),
            (false, false) => self.plan.warnings.push(format!(
                "{name} keeps the storage and devices that it was deployed with ({keys})"
            )),
        }
        added
    }
}

/// Whether the current charm is the wanted one. An unspecified channel or revision matches any.
fn is_same(wanted: &Charm, current: &Charm, url: &str) -> bool {
    let follows = |wanted: &str, current: &Option<String>| {
        current
            .as_deref()
            .is_some_and(|on| Channel::parse(wanted).is_followed_on(&Channel::parse(on)))
    };
    match (wanted, current) {
        (Charm::Charmhub(wanted), Charm::Charmhub(current)) => {
            wanted.name == current.name
                && wanted
                    .channel
                    .as_deref()
                    .is_none_or(|channel| follows(channel, &current.channel))
                && (wanted.revision.is_none() || wanted.revision == current.revision)
        }
        (Charm::Local { artifact, .. }, _) => current.artifact() == Some(artifact),
        (Charm::InModel { url: wanted }, _) => wanted == url,
        (Charm::Charmhub(_), _) => false,
    }
}
