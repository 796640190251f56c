//! How a later document's fields act on an earlier one's.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::document::{ApplicationEntry, Entries, Field};
use super::findings::{Findings, Origin, Place};

/// Takes fields from one document, and marks each with its file.
pub struct Merger<'a> {
    pub origin: &'a Arc<Origin>,
    /// How many values have been taken from the document.
    pub values: usize,
}

impl Merger<'_> {
    pub fn stamp(&mut self, place: Place) -> Place {
        self.values += 1;
        Place { file: Some(self.origin.clone()), ..place }
    }

    /// A key with no value unsets the field.
    pub fn replace<T>(&mut self, field: &mut Field<T>, later: Field<T>) {
        if later.is_written {
            *field = Field { place: self.stamp(later.place), ..later };
        }
    }

    pub fn replace_if_set(&mut self, field: &mut Field<String>, later: Field<String>) {
        if later.text().is_some() {
            self.replace(field, later);
        }
    }

    /// Merges a map entry by entry. A key with no value clears the map, and `{}` changes nothing.
    pub fn update<T>(&mut self, map: &mut Entries<T>, later: Entries<T>) {
        match later.value {
            Some(entries) => {
                let map = map.value.get_or_insert_with(BTreeMap::new);
                for (key, entry) in entries {
                    self.replace(map.entry(key).or_default(), entry);
                }
            }
            None if later.is_written => map.value = None,
            None => {}
        }
    }

    pub fn application(
        &mut self,
        entry: &mut ApplicationEntry,
        later: ApplicationEntry,
        findings: &mut Findings,
    ) {
        let ApplicationEntry {
            charm,
            channel,
            revision,
            scale,
            num_units,
            series,
            base,
            to,
            placement,
            plan,
            constraints,
            trust,
            expose,
            exposed_endpoints,
            options,
            annotations,
            resources,
            storage,
            devices,
            bindings,
            offers,
        } = later;
        let is_counted = |count: &Field<String>| count.text().is_some_and(|text| text != "0");
        if is_counted(&scale) && is_counted(&num_units) {
            let place = self.stamp(scale.place.clone());
            findings.refuse(&place, "give `scale` or `num_units`, not both");
        }
        let units = if is_counted(&scale) || !num_units.is_written { scale } else { num_units };
        self.replace(&mut entry.num_units, units);
        self.values += to.value.as_ref().map_or(0, Vec::len);

        self.replace(&mut entry.charm, charm);
        self.replace(&mut entry.channel, channel);
        self.replace(&mut entry.revision, revision);
        self.replace(&mut entry.series, series);
        self.replace(&mut entry.base, base);
        self.replace(&mut entry.to, to);
        self.replace(&mut entry.placement, placement);
        self.replace(&mut entry.plan, plan);
        self.replace(&mut entry.constraints, constraints);
        self.replace(&mut entry.trust, trust);
        self.replace(&mut entry.expose, expose);
        self.update(&mut entry.exposed_endpoints, exposed_endpoints);
        self.update(&mut entry.options, options);
        self.update(&mut entry.annotations, annotations);
        self.update(&mut entry.resources, resources);
        self.update(&mut entry.storage, storage);
        self.update(&mut entry.devices, devices);
        self.update(&mut entry.bindings, bindings);
        self.update(&mut entry.offers, offers);
    }
}
