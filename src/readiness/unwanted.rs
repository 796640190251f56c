//! Ends a wait once a state that the caller named in `fail_on` has held for the grace period.

use std::collections::HashMap;
use std::time::Duration;

use juju::status::{Detail, Status};
use tokio::time::Instant;

use super::assessment::{Assessment, Standard};

/// Since when each unit and application has been in its unwanted state.
#[derive(Default)]
pub struct Unwanted(HashMap<String, (String, Instant)>);

pub struct Holder<'a> {
    /// A unit or an application.
    pub name: &'a str,
    pub state: &'a Detail,
    pub held_for: Duration,
}

impl Unwanted {
    /// Those in an unwanted state now, units first.
    pub fn record<'a>(
        &mut self,
        fail_on: &[String],
        standard: &Standard,
        status: &'a Status,
        assessment: &Assessment<'a>,
    ) -> Vec<Holder<'a>> {
        let counted = assessment.units.iter().filter(|it| it.counts || standard.names_nothing());
        let units = counted.map(|it| (it.name, it.unit)).filter(|(_, unit)| unit.is_alive());
        let applications = status.applications.iter().filter(|(name, _)| {
            standard.names_nothing() || assessment.shortfalls.iter().any(|it| it.subject == **name)
        });
        let states = units
            .map(|(name, unit)| (name, &unit.workload_status))
            .chain(applications.map(|(name, found)| (name.as_str(), &found.status)));

        let (earlier, now) = (std::mem::take(&mut self.0), Instant::now());
        let hold = |(name, state): (&'a str, &'a Detail)| {
            if !fail_on.contains(&state.status) || standard.accepts(name, &state.status) {
                return None;
            }
            let unbroken = earlier.get(name).filter(|(word, _)| *word == state.status);
            let since = unbroken.map_or(now, |(_, since)| *since);
            self.0.insert(name.to_owned(), (state.status.clone(), since));
            Some(Holder { name, state, held_for: now - since })
        };
        states.filter_map(hold).collect()
    }
}
