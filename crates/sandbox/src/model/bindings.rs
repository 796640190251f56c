//! Which space each endpoint is in. Only a record: the sandbox has no networks.

use std::collections::{BTreeMap, BTreeSet};

use super::relation::IMPLICIT;
use super::{Application, Code, State};
use crate::Series;
use crate::error::{Error, Result};

pub const DEFAULT_SPACE: &str = "alpha";

/// Spaces by endpoint, where the empty name stands for the default.
pub type Spaces = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Bindings {
    default: String,
    /// The endpoints that do not follow the default.
    fixed: Spaces,
}

impl Default for Bindings {
    fn default() -> Self {
        Self { default: DEFAULT_SPACE.to_owned(), fixed: Spaces::new() }
    }
}

impl Bindings {
    /// Merges `given` into the bindings, and drops the endpoints that `code` lacks.
    pub fn merged(mut self, given: Spaces, code: &Code, series: Series) -> Result<Self> {
        self.fixed.retain(|endpoint, _| code.has_endpoint(endpoint));
        for (endpoint, space) in given {
            match (endpoint.as_str(), space.as_str()) {
                ("", "") => DEFAULT_SPACE.clone_into(&mut self.default),
                ("", _) => self.default = space,
                (name, _) if !Self::can_bind(name, code, series) => {
                    return Err(Error::not_valid(format!("unknown endpoint {name:?}")));
                }
                (_, "") if series < Series::V4_0 => {}
                (_, "") => drop(self.fixed.remove(&endpoint)),
                _ => drop(self.fixed.insert(endpoint, space)),
            }
        }
        Ok(self)
    }

    fn can_bind(endpoint: &str, code: &Code, series: Series) -> bool {
        code.has_endpoint(endpoint) || (endpoint == IMPLICIT && series >= Series::V4_0)
    }
}

impl State {
    /// Every endpoint's space, and the default. A placeholder shows the endpoints that are in use.
    pub fn spaces_of(&self, application: &Application, series: Series) -> Spaces {
        let Bindings { default, fixed } = &application.bindings;
        let mut endpoints = BTreeSet::from([""]);
        if let Some(charm) = application.code.local() {
            endpoints.extend(charm.endpoint_names());
        } else {
            let ends = self
                .relations
                .values()
                .filter_map(|relation| relation.seen_from(&application.name));
            endpoints.extend(
                ends.map(|(own, _)| own.name.as_str()).filter(|endpoint| *endpoint != IMPLICIT),
            );
        }
        if series >= Series::V4_0 {
            endpoints.insert(IMPLICIT);
        }
        let following = endpoints.into_iter().map(|name| (name.to_owned(), default.clone()));
        following.chain(fixed.clone()).collect()
    }

    /// The bindings that a change starts from. Before 4.0, a new default moves no
    /// existing endpoint.
    pub fn bindings_to_change(
        &self,
        application: &Application,
        given: &Spaces,
        series: Series,
    ) -> Bindings {
        let mut bindings = application.bindings.clone();
        if series < Series::V4_0 && given.contains_key("") {
            bindings.fixed = self.spaces_of(application, series);
            bindings.fixed.remove("");
        }
        bindings
    }
}
