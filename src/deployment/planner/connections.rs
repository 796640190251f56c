//! Relations, offers, and the offers that the model consumes.

use std::collections::{BTreeMap, BTreeSet};

use formats::bundle::{Endpoint, Offer};

use super::{Planner, Stage};
use crate::deployment::live::is_relation;
use crate::inventory::workloads::{Action, Workload};

/// Juju lets all users read each new offer.
const EVERYONE: (&str, &str) = ("everyone@external", "read");

impl<'a> Planner<'a> {
    pub(super) fn connections(&mut self) {
        let replaced = self.saas();
        self.relations(&replaced);
        self.offers();
    }

    /// Plans the consumed offers, and returns those to be removed, whose relations go with them.
    fn saas(&mut self) -> BTreeSet<&'a str> {
        let Self { wanted, live, footprint, .. } = *self;
        let mut going = BTreeSet::new();
        for (name, url) in &wanted.saas {
            if live.applications.contains_key(name) {
                self.plan
                    .obstacles
                    .push(format!("{name} is the name of an application in the model"));
            }
            match live.saas.get(name) {
                Some(has) if has.as_ref() == Some(url) => continue,
                Some(_) => drop(going.insert(name.as_str())),
                None => {}
            }
            self.add(Stage::Charms, Action::Consume(url.clone()).on(name));
        }
        for name in going.iter().filter(|name| !footprint.declared.saas.contains_key(**name)) {
            self.take_over(&format!("consumed offer {name}"));
        }

        let left = footprint.declared.saas.keys();
        for name in
            left.filter(|name| !wanted.saas.contains_key(*name) && live.saas.contains_key(*name))
        {
            let mut relations = live.relations.values().filter(|ends| has_end(ends, name));
            if relations.any(|ends| self.has_kept_end(ends)) {
                self.plan.kept.insert(name.clone());
            } else {
                going.insert(name);
            }
        }
        going.iter().for_each(|name| self.add(Stage::Withdraw, Action::StopConsuming.on(*name)));
        going
    }

    fn relations(&mut self, replaced: &BTreeSet<&str>) {
        let Self { wanted, live, footprint, .. } = *self;
        let mut staying = Vec::new();
        for (&id, ends) in &live.relations {
            let is_in = |workload: &Workload| {
                workload.relations.iter().any(|named| is_relation(named, ends))
            };
            let is_cut = ends.iter().any(|end| replaced.contains(end.application.as_str()));
            let has_left = is_in(&footprint.declared) && !is_in(wanted) && !self.has_kept_end(ends);
            if is_cut || has_left {
                self.add(
                    Stage::Unrelate,
                    Action::Unrelate { ends: ends.clone(), id }.on(name(ends)),
                );
            } else {
                staying.push(ends);
            }
        }
        for ends in &wanted.relations {
            if !staying.iter().any(|has| is_relation(ends, has)) {
                self.add(Stage::Relate, Action::Relate(ends.clone()).on(name(ends)));
            }
        }
    }

    fn offers(&mut self) {
        let (wanted, declared) = (offers_of(self.wanted), offers_of(&self.footprint.declared));
        let mut staying = BTreeMap::new();
        for (name, has) in &self.live.offers {
            let (is_ours, named) = (declared.contains_key(name), wanted.get(name));
            let goes = match named {
                Some((application, offer)) => {
                    **application != has.application || offer.endpoints != has.offer.endpoints
                }
                None => is_ours && !self.plan.kept.contains(&has.application),
            };
            if goes && !is_ours {
                self.take_over(&format!("offer {name}"));
            }
            if goes && has.in_use {
                self.plan.obstacles.push(format!(
                    "offer {name} would be withdrawn or replaced, and other models are related to \
                     it; keep it as it is, or remove those relations"
                ));
            }
            if goes {
                self.add(Stage::Withdraw, Action::Withdraw.on(name));
            } else {
                staying.insert(name, &has.offer);
            }
        }

        for (name, (application, offer)) in wanted {
            let has = staying.get(name).copied();
            if has.is_none() {
                let (application, endpoints) = (application.clone(), offer.endpoints.clone());
                self.add(Stage::Openings, Action::Offer { application, endpoints }.on(name));
            }
            let grants = self.grants(offer, declared.get(name).map(|entry| entry.1), has);
            if !grants.is_empty() {
                self.add(Stage::Relate, Action::Grant(grants).on(name));
            }
        }
    }

    fn grants(
        &self,
        wanted: &Offer,
        declared: Option<&Offer>,
        has: Option<&Offer>,
    ) -> BTreeMap<String, Option<String>> {
        let at_first = |user: &str| (user == EVERYONE.0).then(|| EVERYONE.1.to_owned());
        let left = declared.into_iter().flat_map(|offer| offer.acl.keys());
        let mut grants: BTreeMap<_, _> = left.map(|user| (user.clone(), at_first(user))).collect();
        grants.extend(wanted.acl.iter().map(|(user, access)| (user.clone(), Some(access.clone()))));
        grants.retain(|user, access| {
            let now = has.map_or_else(|| at_first(user), |has| has.acl.get(user).cloned());
            // The service administers its offers, and must not lock itself out.
            *user != self.live.user && now != *access
        });
        grants
    }

    fn has_kept_end(&self, ends: &[Endpoint; 2]) -> bool {
        let is_application = |name: &String| self.live.applications.contains_key(name);
        let mut names = ends.iter().map(|end| &end.application);
        names.any(|name| self.plan.kept.contains(name) && is_application(name))
    }
}

/// A workload's offers by name, each with its application.
fn offers_of(workload: &Workload) -> BTreeMap<&String, (&String, &Offer)> {
    let applications = workload.applications.iter();
    let offers = applications.flat_map(|(application, wanted)| {
        wanted.provisions.offers.iter().map(move |(name, offer)| (name, (application, offer)))
    });
    offers.collect()
}

fn has_end(ends: &[Endpoint; 2], application: &str) -> bool {
    ends.iter().any(|end| end.application == application)
}

fn name([first, second]: &[Endpoint; 2]) -> String {
    format!("{first} {second}")
}
