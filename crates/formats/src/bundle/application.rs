//! Checks one application: its charm, count, options and resources.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::charm_url::CharmUrl;
use super::check::Checker;
use super::document::{ApplicationEntry, Field};
use super::findings::Place;
use super::references::{is_path, not_sent};
use super::{CharmSource, CharmhubCharm, MAX_UNITS, PartialApplication, Resource, listing};
use crate::charm::ResourceKind;
use crate::{paths, yaml};

const TRUST: &str = "trust";

/// An application's parsed `charm` field, and what is known about that charm.
#[derive(Default)]
struct Chosen<'a> {
    source: Option<CharmSource>,
    url: CharmUrl<'a>,
    /// The resources that the charm declares, if it is a local charm that was sent.
    declared: Option<BTreeMap<String, ResourceKind>>,
}

impl Checker<'_> {
    pub fn application(
        &mut self,
        name: &str,
        entry: &ApplicationEntry,
        place: &Place,
    ) -> PartialApplication {
        let chosen = match entry.charm.text() {
            Some(path) if is_path(path) => self.local_charm(path, entry),
            Some(url) => self.store_charm(url, entry),
            None if self.is_overlay => Chosen::default(),
            None => {
                self.findings
                    .refuse(place, "it has no `charm`; give a name or a path, as in `charm: ./db`");
                Chosen::default()
            }
        };
        if entry.plan.text().is_some() {
            self.findings.refuse(&entry.plan.place, "`plan` is not supported; Juju retired plans");
        }

        let own_base = self.base("base", &entry.base, &entry.series);
        let url_base = chosen.url.series.and_then(|name| self.series(name, &entry.charm.place));
        if own_base.is_some() && url_base.is_some() && own_base != url_base {
            let problem = "the series in `charm` is not the application's; take it out of `charm`";
            self.findings.refuse(&entry.charm.place, problem);
        }
        let units = self.count("`scale` or `num_units`", &entry.num_units);
        if units.is_some_and(|units| units > MAX_UNITS) {
            let problem = format_args!("it has more than the limit of {MAX_UNITS} units");
            self.findings.refuse(&entry.num_units.place, problem);
        }
        PartialApplication {
            base: own_base.or(url_base).or_else(|| self.default_base.clone()),
            units: units.or((!self.is_overlay).then_some(0)),
            options: self.options(entry),
            trust: self.asks_for_trust(entry),
            resources: self.resources(entry, &chosen),
            provisions: self.provisions(name, entry, chosen.url.architecture),
            charm: chosen.source,
        }
    }

    fn local_charm(&mut self, written: &str, entry: &ApplicationEntry) -> Chosen<'static> {
        let place = &entry.charm.place;
        if entry.channel.text().is_some() || entry.revision.text().is_some() {
            self.findings.warn(place, "`channel` and `revision` have no effect on a local charm");
        }
        let path = paths::beside(place.path(), written);
        let mut declared = None;
        match self.files.charm(&path) {
            Ok(Some(charm)) => {
                declared = Some(charm.resources.clone());
                for warning in &charm.warnings {
                    self.findings.warn(place, format_args!("its charm's {warning}"));
                }
            }
            Ok(None) => self.findings.miss(place, not_sent("its local charm", &path)),
            Err(problem) => {
                let problem = format_args!("its local charm {path} cannot be used: {problem}");
                self.findings.miss(place, problem);
            }
        }
        Chosen { source: Some(CharmSource::Local(path)), declared, ..Chosen::default() }
    }

    fn store_charm<'a>(&mut self, written: &'a str, entry: &ApplicationEntry) -> Chosen<'a> {
        let place = &entry.charm.place;
        let Some(url) = self.findings.accept_key("charm", place, CharmUrl::parse(written)) else {
            return Chosen::default();
        };
        let mut revision = self.count("`revision`", &entry.revision);
        if url.is_charm_store {
            self.findings.warn(place, url.retirement_notice());
            revision = None;
        } else if url.revision.is_some_and(|pinned| *revision.get_or_insert(pinned) != pinned) {
            self.findings.refuse(place, "`charm` and `revision` give two revisions; keep one");
        }
        let charm = CharmhubCharm::new(url.name, entry.channel.text().map(Into::into), revision);
        let source = self.findings.accept_key("charm", place, charm).map(CharmSource::Charmhub);
        Chosen { source, url, declared: None }
    }

    fn count(&mut self, key: &str, field: &Field<String>) -> Option<u32> {
        let count = field.text()?.trim().parse();
        let count = count.map_err(|_| format!("{key} must be a whole number, zero or more"));
        self.findings.accept(&field.place, count)
    }

    /// Juju grants trust for an option of that name, so it needs the same consent as the field.
    fn asks_for_trust(&mut self, entry: &ApplicationEntry) -> bool {
        let option = entry.options.entries().find(|(key, ..)| *key == TRUST);
        let option = option.and_then(|(_, value, place)| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let is_on =
                yaml::parse_switch(&text).map_err(|_| "option \"trust\" must be true or false");
            self.findings.accept(place, is_on)
        });
        option == Some(true) || entry.trust.value == Some(true)
    }

    fn options(&mut self, entry: &ApplicationEntry) -> Map<String, Value> {
        let mut options = Map::new();
        for (key, value, place) in entry.options.entries().filter(|(key, ..)| *key != TRUST) {
            let value = match value {
                Value::Array(_) | Value::Object(_) => {
                    Err(format!("option {key:?} must be one value; put it in quotes"))
                }
                Value::String(text) => Ok(self.included(text, place).into()),
                scalar => Ok(scalar.clone()),
            };
            options.extend(self.findings.accept(place, value).map(|value| (key.clone(), value)));
        }
        options
    }

    fn resources(
        &mut self,
        entry: &ApplicationEntry,
        chosen: &Chosen<'_>,
    ) -> BTreeMap<String, Resource> {
        let mut resources = BTreeMap::new();
        for (name, text, place) in entry.resources.entries() {
            let resource = self.resource(name, text, place, chosen);
            let resource = resource.map_err(|problem| format!("resource {name:?}: {problem}"));
            match self.findings.accept(place, resource) {
                Some(Resource::Revision(_)) if chosen.url.is_charm_store => {}
                resource => resources.extend(resource.map(|resource| (name.clone(), resource))),
            }
        }
        resources
    }

    fn resource(
        &mut self,
        name: &str,
        text: &str,
        place: &Place,
        chosen: &Chosen<'_>,
    ) -> Result<Resource, String> {
        let kind = chosen.declared.as_ref().map(|declared| {
            let unknown =
                || format!("the charm has none such (it has: {})", listing(declared.keys()));
            declared.get(name).copied().ok_or_else(unknown)
        });
        let kind = kind.transpose()?;
        if text.is_empty() || text.parse::<i64>().is_ok() {
            return match (text.parse(), &chosen.source) {
                (_, Some(CharmSource::Local(_))) => {
                    Err("a local charm's resources have no revisions; give a file or an image")
                }
                (Ok(revision), _) => Ok(Resource::Revision(revision)),
                (Err(_), _) => Err("give a revision of zero or more, a file or an image"),
            }
            .map_err(str::to_owned);
        }
        if kind == Some(ResourceKind::OciImage) && is_path(text) {
            return Err("the charm wants an image; give its address, not a file".to_owned());
        }
        let path = paths::beside(place.path(), text);
        if kind != Some(ResourceKind::OciImage) && self.files.resource(&path)? {
            Ok(Resource::File(path))
        } else if kind == Some(ResourceKind::File) || is_path(text) {
            self.findings.miss(place, not_sent("the resource file", &path));
            Ok(Resource::File(path))
        } else {
            Ok(Resource::Image(text.to_owned()))
        }
    }
}
