//! A model as it is, in the terms of a bundle.

use std::collections::{BTreeMap, BTreeSet};

use formats::bundle::{Audience, CharmhubCharm, Endpoint, Machine, Offer, Provisions};
use formats::constraints::Constraints;
use formats::names::Base;
use formats::offer_url::OfferUrl;
use juju::Annotations;
use serde_json::Value;

use crate::inventory::workloads::{Application, Charm, Footprint, Resources, Workload};

#[derive(Default)]
pub struct Live {
    pub kubernetes: bool,
    /// The user that the service logs in to the controller as.
    pub user: String,
    pub default_space: String,
    pub applications: BTreeMap<String, LiveApplication>,
    /// Each machine's annotations, by id. Containers are left out.
    pub machines: BTreeMap<String, Annotations>,
    /// Each relation's ends, by id. Peer relations are left out.
    pub relations: BTreeMap<u32, [Endpoint; 2]>,
    pub offers: BTreeMap<String, LiveOffer>,
    /// A URL that cannot be read is `None`.
    pub saas: BTreeMap<String, Option<OfferUrl>>,
    /// Applications and consumed offers that are being removed, which are in none of the above.
    pub departing: BTreeSet<String>,
}

#[derive(Default)]
pub struct LiveApplication {
    pub url: String,
    pub charmhub: Option<CharmhubCharm>,
    pub base: Option<Base>,
    pub subordinate: bool,
    /// On Kubernetes, how many units the application is meant to have.
    pub scale: u32,
    /// Each living unit and its machine, oldest first.
    pub units: Vec<(String, String)>,
    pub options: BTreeMap<String, LiveOption>,
    pub trust: bool,
    pub constraints: Constraints,
    pub bindings: BTreeMap<String, String>,
    pub exposure: BTreeMap<String, Audience>,
    pub annotations: Annotations,
    /// Each resource's revision, if it is from Charmhub.
    pub resources: BTreeMap<String, Option<u32>>,
}

pub struct LiveOption {
    pub value: Value,
    /// False while the option has the charm's default.
    pub is_set: bool,
}

pub struct LiveOffer {
    pub application: String,
    pub offer: Offer,
    /// Whether another model is related to the offer.
    pub in_use: bool,
}

impl Live {
    /// The workload that would give this model. What Juju does not tell comes from `footprint`.
    pub fn as_workload(&self, footprint: &Footprint) -> Workload {
        let applications = self
            .applications
            .iter()
            .map(|(name, live)| (name.clone(), self.as_application(name, live, footprint)));
        let machines = footprint.machines.iter().filter_map(|(key, id)| {
            let declared = footprint.declared.machines.get(key).cloned().unwrap_or_default();
            let annotations = self.machines.get(id)?.clone();
            Some((key.clone(), Machine { annotations, ..declared }))
        });
        let saas = self.saas.iter().filter_map(|(name, url)| Some((name.clone(), url.clone()?)));
        Workload {
            applications: applications.collect(),
            machines: machines.collect(),
            relations: self.relations.values().cloned().collect(),
            saas: saas.collect(),
            ..Workload::default()
        }
    }

    fn as_application(
        &self,
        name: &str,
        live: &LiveApplication,
        footprint: &Footprint,
    ) -> Application {
        let charm = live.charm(name, footprint);
        let uploads = footprint.uploads.get(name);
        let mut resources =
            uploads.map_or_else(Resources::default, |uploads| uploads.resources.clone());
        resources.pin(&live.resources);

        let options = live.options.iter().filter(|(_, option)| option.is_set);
        let offers = self.offers.iter().filter(|(_, offer)| offer.application == name);
        let declared = footprint.declared.applications.get(name);
        let units = self.count(live);
        let mut provisions = Provisions {
            constraints: live.constraints.clone(),
            bindings: live.bindings.clone(),
            exposure: live.exposure.clone(),
            annotations: live.annotations.clone(),
            offers: offers.map(|(name, live)| (name.clone(), live.offer.clone())).collect(),
            ..declared.map(|app| app.provisions.clone()).unwrap_or_default()
        };
        provisions.placement.truncate(units as usize);
        // The endpoints that only follow the default may be gone from the next charm.
        let default = live.bindings.get("");
        provisions.bindings.retain(|endpoint, space| endpoint.is_empty() || default != Some(space));
        Application {
            charm,
            base: live.base.clone(),
            units,
            options: options.map(|(key, option)| (key.clone(), option.value.clone())).collect(),
            trust: live.trust,
            resources,
            provisions,
        }
    }

    /// An application's number of units, as a bundle would give it.
    pub fn count(&self, application: &LiveApplication) -> u32 {
        if self.kubernetes { application.scale } else { application.units.len() as u32 }
    }
}

impl LiveApplication {
    pub fn charm(&self, name: &str, footprint: &Footprint) -> Charm {
        (self.charmhub.clone().map(Charm::Charmhub))
            .or_else(|| footprint.uploaded_charm(name, &self.url).cloned())
            .unwrap_or_else(|| Charm::InModel { url: self.url.clone() })
    }
}

/// Whether a relation is the one that `wanted` means. An end with no name matches any endpoint.
pub fn is_relation(wanted: &[Endpoint; 2], relation: &[Endpoint; 2]) -> bool {
    let is = |wanted: &Endpoint, end: &Endpoint| {
        wanted.application == end.application && (wanted.name.is_none() || wanted.name == end.name)
    };
    wanted.iter().all(|wanted| relation.iter().any(|end| is(wanted, end)))
}
