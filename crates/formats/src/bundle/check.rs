//! Checks a draft as a whole: its kind, machines, consumed offers and relations.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::document::{Entries, Field, MachineEntry};
use super::draft::Draft;
use super::findings::{Error, Findings, Place, Purpose};
use super::references::{Files, MAX_INCLUDED_BYTES};
use super::{Endpoint, Machine, Outline, listing, placement};
use crate::names::{self, Base};
use crate::offer_url::{self, OfferUrl};
use crate::series;

const KUBERNETES: &str = "kubernetes";
pub const MAX_NAME_BYTES: usize = 255;

pub struct Checker<'a> {
    pub files: &'a mut dyn Files,
    pub findings: Findings,
    /// The bytes left for included files. `None` once an include has been refused.
    pub room_for_includes: Option<u64>,
    pub is_overlay: bool,
    pub kubernetes: bool,
    pub default_base: Option<Base>,
    /// The application that makes each offer checked so far, by offer name.
    pub offered: BTreeMap<String, String>,
}

impl Draft {
    pub fn check(mut self, files: &mut dyn Files, purpose: Purpose) -> Result<Outline, Error> {
        let is_overlay = purpose == Purpose::Inspect && self.is_an_overlay();
        let mut checker = Checker {
            files,
            findings: mem::take(&mut self.findings),
            room_for_includes: Some(MAX_INCLUDED_BYTES),
            is_overlay,
            kubernetes: self.kind.value.is_some(),
            default_base: None,
            offered: BTreeMap::new(),
        };
        checker.findings.purpose = purpose;
        checker.preamble(&self);

        let mut outline = Outline { is_overlay, ..Outline::default() };
        for (name, (entry, place)) in &self.applications {
            checker.findings.about("application", name);
            checker.name(name, place);
            outline.applications.insert(name.clone(), checker.application(name, entry, place));
        }
        for (key, (entry, place)) in &self.machines {
            outline.machines.insert(key.clone(), checker.machine(key, entry, place));
        }
        outline.saas = checker.saas(&self);
        outline.relations = checker.relations(&self);
        if !is_overlay {
            placement::place_all(&self, &mut outline.applications, &mut checker);
        }
        Ok(Outline {
            description: self.description.text().unwrap_or_default().trim().to_owned(),
            kubernetes: checker.kubernetes,
            removes: self.bodiless.into_keys().collect(),
            warnings: checker.findings.conclude()?,
            ..outline
        })
    }

    /// Guesses whether the file is an overlay, since the format does not mark one. A bundle with a
    /// typo must not pass for an overlay, so an undefined application name is not enough.
    fn is_an_overlay(&self) -> bool {
        let has_charm = |name: &str| {
            self.applications.get(name).is_some_and(|(entry, _)| entry.charm.text().is_some())
        };
        let related = self.relations.iter().flat_map(|(ends, _)| ends);
        let related = related.filter_map(|end| end.split(':').next());
        let mut named = self.applications.keys().map(String::as_str).chain(related);
        let is_incomplete = named.any(|name| !has_charm(name) && !self.consumes(name));

        let places = self.applications.values().map(|(_, place)| place);
        let is_called_one = places.take(1).any(|place| {
            let mut parts = place.path().rsplit('/');
            parts.next().is_some_and(|name| name.contains("overlay"))
                || parts.next() == Some("overlays")
        });
        let has_no_charm = !self.applications.keys().any(|name| has_charm(name));
        self.overlays == 0
            && (!self.bodiless.is_empty() || is_incomplete && (has_no_charm || is_called_one))
    }

    /// The endpoint that the URL of a consumed offer names.
    fn offered_endpoint(&self, name: &str) -> Option<&str> {
        let entry = self.saas.value.as_ref()?.get(name)?.value.as_ref()?;
        offer_url::split_endpoint(&entry.url).1
    }

    fn consumes(&self, name: &str) -> bool {
        let entry = self.saas.value.as_ref().and_then(|all| all.get(name));
        entry.is_some_and(|entry| entry.value.is_some())
    }
}

impl Checker<'_> {
    fn preamble(&mut self, draft: &Draft) {
        self.findings.about_the_whole();
        if draft.kind.text().is_some_and(|kind| kind != KUBERNETES) {
            let problem = "`bundle` can only be `kubernetes`; leave it out for machines";
            self.findings.refuse(&draft.kind.place, problem);
        }
        self.default_base = self.base("default-base", &draft.default_base, &draft.series);
        if self.is_overlay {
            let notice = "this is read as an overlay, which cannot be deployed without a bundle";
            return self.findings.warn(&Place::default(), notice);
        }
        if draft.applications.is_empty() && draft.bodiless.is_empty() {
            self.findings.refuse(&Place::default(), "the bundle has no `applications`");
        }
        for (name, place) in &draft.bodiless {
            self.findings.about("application", name);
            self.findings.refuse(place, "it has no `charm`; only an overlay can remove one so");
        }
    }

    fn name(&mut self, name: &str, place: &Place) {
        self.findings.accept(place, names::check_application(name));
        if name.len() > MAX_NAME_BYTES {
            let problem = format_args!("its name is longer than {MAX_NAME_BYTES} characters");
            self.findings.refuse(place, problem);
        }
    }

    /// The base that `base` or `series` gives. The two must not disagree.
    pub fn base(
        &mut self,
        key: &str,
        base: &Field<String>,
        series: &Field<String>,
    ) -> Option<Base> {
        let named = series.text().and_then(|name| self.series(name, &series.place));
        let given =
            base.text().and_then(|text| self.findings.accept_key(key, &base.place, text.parse()));
        if let (Some(named), Some(given)) = (&named, &given)
            && named != given
        {
            let problem = format!("`series` means {named}, and the base is {given}; keep one");
            self.findings.refuse(&series.place, problem);
        }
        given.or(named)
    }

    pub fn series(&mut self, name: &str, place: &Place) -> Option<Base> {
        if name == KUBERNETES {
            self.kubernetes = true;
            return None;
        }
        let unknown = || format!("there is no series {name:?}; give a base, as in ubuntu@24.04");
        self.findings.accept(place, series::base_of(name).ok_or_else(unknown))
    }

    pub fn annotations(&mut self, entries: &Entries<String>) -> BTreeMap<String, String> {
        let mut annotations = BTreeMap::new();
        for (key, text, place) in entries.entries() {
            if key.contains('.') {
                let problem = format_args!("annotation {key:?} has a dot, which Juju refuses");
                self.findings.refuse(place, problem);
            }
            annotations.insert(key.clone(), self.included(text, place));
        }
        // To Juju, setting empty text removes an annotation.
        annotations.retain(|_, text| !text.is_empty());
        annotations
    }

    fn machine(&mut self, key: &str, entry: &MachineEntry, place: &Place) -> Machine {
        self.findings.about("machine", key);
        if !placement::is_number(key) {
            self.findings.refuse(place, "its key must be a whole number, as in \"0\"");
        }
        let base =
            self.base("base", &entry.base, &entry.series).or_else(|| self.default_base.clone());
        if self.kubernetes {
            self.findings.refuse(place, "a Kubernetes bundle has no `machines`");
        }
        let constraints = entry.constraints.text().unwrap_or_default().parse();
        let constraints =
            self.findings.accept_key("constraints", &entry.constraints.place, constraints);
        let annotations = self.annotations(&entry.annotations);
        Machine { base, constraints: constraints.unwrap_or_default(), annotations }
    }

    fn saas(&mut self, draft: &Draft) -> BTreeMap<String, OfferUrl> {
        let mut consumed = BTreeMap::new();
        for (name, entry, place) in draft.saas.entries() {
            self.findings.about("saas", name);
            self.name(name, place);
            if draft.applications.contains_key(name) {
                self.findings.refuse(place, "an application has that name too; rename one");
            }
            let url = self.findings.accept_key("url", place, entry.url.parse());
            consumed.extend(url.map(|url| (name.clone(), url)));
        }
        consumed
    }

    fn relations(&mut self, draft: &Draft) -> Vec<[Endpoint; 2]> {
        let consumed = draft.saas.entries().map(|(name, ..)| name);
        let known = listing(draft.applications.keys().chain(consumed));
        let (mut relations, mut seen) = (Vec::new(), BTreeSet::new());
        for (written, place) in &draft.relations {
            self.findings.about("relation", &format!("[{}]", written.join(", ")));
            let Some(mut ends) = self.findings.accept(place, relation(written)) else { continue };
            for end in ends.iter_mut().filter(|end| end.name.is_none()) {
                end.name = draft.offered_endpoint(&end.application).map(str::to_owned);
            }
            for Endpoint { application: name, .. } in &ends {
                let is_known = draft.applications.contains_key(name) || draft.consumes(name);
                if !is_known && !self.is_overlay {
                    let problem =
                        format_args!("the bundle has no application {name:?} (it has: {known})");
                    self.findings.refuse(place, problem);
                }
            }
            if ends.iter().all(|end| draft.consumes(&end.application)) {
                self.findings.refuse(place, "both ends are `saas`; one must be an application");
            }
            if seen.insert(ends.clone()) {
                relations.push(ends);
            }
        }
        relations
    }
}

fn relation(written: &[String]) -> Result<[Endpoint; 2], String> {
    let end = |text: &str| {
        let (application, name) = text.split_once(':').map_or((text, None), |(a, n)| (a, Some(n)));
        name.map(names::check_endpoint).transpose().map_err(|error| error.to_string())?;
        let (application, name) = (application.to_owned(), name.map(str::to_owned));
        Ok::<_, String>(Endpoint { application, name })
    };
    let [first, second] = written else {
        return Err("it must have two ends, as in [web:db, db:database]".to_owned());
    };
    let mut ends = [end(first)?, end(second)?];
    if ends[0].application == ends[1].application {
        return Err("an application cannot be related to itself".to_owned());
    }
    ends.sort();
    Ok(ends)
}
