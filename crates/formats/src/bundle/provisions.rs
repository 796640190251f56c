//! Checks what an application asks of the cloud and the model. Placement comes later.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use super::check::Checker;
use super::document::{ApplicationEntry, Entries};
use super::{Audience, Offer, Provisions};
use crate::constraints::Constraints;
use crate::names;

const ACCESS_LEVELS: [&str; 3] = ["read", "consume", "admin"];

impl Checker<'_> {
    pub fn provisions(
        &mut self,
        name: &str,
        entry: &ApplicationEntry,
        architecture: Option<&str>,
    ) -> Provisions {
        let bindings = entry.bindings.entries().filter(|(_, space, _)| !space.is_empty());
        Provisions {
            constraints: self.constraints(entry, architecture),
            placement: Vec::new(),
            storage: self.requests("storage", &entry.storage),
            devices: self.requests("device", &entry.devices),
            bindings: bindings
                .map(|(endpoint, space, _)| (endpoint.clone(), space.clone()))
                .collect(),
            exposure: self.exposure(entry),
            annotations: self.annotations(&entry.annotations),
            offers: self.offers(name, entry),
        }
    }

    /// An architecture in the charm's URL is a constraint like any other.
    fn constraints(&mut self, entry: &ApplicationEntry, architecture: Option<&str>) -> Constraints {
        let written = entry.constraints.text().unwrap_or_default();
        let implied = architecture.map(|architecture| format!("arch={architecture}"));
        let implied = implied.filter(|term| !written.split_whitespace().any(|given| given == term));
        let parsed = format!("{written} {}", implied.unwrap_or_default()).parse::<Constraints>();
        self.findings
            .accept_key("constraints", &entry.constraints.place, parsed)
            .unwrap_or_default()
    }

    fn requests<T: FromStr<Err: Display>>(
        &mut self,
        kind: &str,
        entries: &Entries<String>,
    ) -> BTreeMap<String, T> {
        let requests = entries.entries().filter_map(|(name, text, place)| {
            let request = text.parse().map_err(|problem| format!("{kind} {name:?}: {problem}"));
            Some((name.clone(), self.findings.accept(place, request)?))
        });
        requests.collect()
    }

    fn exposure(&mut self, entry: &ApplicationEntry) -> BTreeMap<String, Audience> {
        let mut exposure = BTreeMap::new();
        for (endpoint, audience, place) in entry.exposed_endpoints.entries() {
            let [cidrs, spaces] = [&audience.expose_to_cidrs, &audience.expose_to_spaces]
                .map(|list| list.iter().flatten().cloned().collect());
            let audience = Audience { cidrs, spaces };
            for cidr in &audience.cidrs {
                self.findings.accept_key("exposed-endpoints", place, names::check_cidr(cidr));
            }
            if !endpoint.is_empty() {
                self.findings.accept_key(
                    "exposed-endpoints",
                    place,
                    names::check_endpoint(endpoint),
                );
            }
            exposure.insert(endpoint.clone(), audience);
        }
        if entry.expose.value == Some(true) {
            if !exposure.is_empty() {
                let problem = "`expose: true` would open what `exposed-endpoints` limits; keep one";
                self.findings.refuse(&entry.expose.place, problem);
            }
            exposure.insert(String::new(), Audience::default());
        }
        exposure
    }

    fn offers(&mut self, application: &str, entry: &ApplicationEntry) -> BTreeMap<String, Offer> {
        let mut offers = BTreeMap::new();
        for (name, written, place) in entry.offers.entries() {
            let offer = Offer {
                endpoints: written.endpoints.iter().flatten().cloned().collect(),
                acl: written.acl.clone().unwrap_or_default(),
            };
            let rival = self.offered.insert(name.clone(), format!("{application:.100}"));
            let checked = check_offer(name, &offer, rival);
            self.findings
                .accept(place, checked.map_err(|problem| format!("offer {name:?}: {problem}")));
            offers.insert(name.clone(), offer);
        }
        offers
    }
}

fn check_offer(name: &str, offer: &Offer, rival: Option<String>) -> Result<(), String> {
    let endpoints = offer.endpoints.iter().try_for_each(|name| names::check_endpoint(name));
    names::check_application(name).and(endpoints).map_err(|error| error.to_string())?;
    let wrong_level = offer.acl.iter().find(|(_, level)| !ACCESS_LEVELS.contains(&level.as_str()));
    if offer.endpoints.is_empty() {
        Err("it has no `endpoints`".to_owned())
    } else if let Some((user, _)) = wrong_level {
        Err(format!("the access of {user} must be read, consume or admin"))
    } else if let Some(rival) = rival {
        Err(format!("{rival} makes an offer of that name too; rename one"))
    } else {
        Ok(())
    }
}
