//! Compares a wanted workload with the instance's earlier ones, to tell what a request means to
//! change from what it merely repeats.

use std::collections::{BTreeMap, BTreeSet};

use formats::{listing, values};

use super::change::Observed;
use crate::deployment::Count;
use crate::failure::Failure;
use crate::inventory::workloads::{Overrides, Workload};
use crate::workflows::Context;

/// What a request says about numbers of units.
#[derive(Default)]
pub struct Counts {
    /// The applications whose count is among its parameters.
    pub named: BTreeSet<String>,
    /// The applications whose count nothing states.
    pub unstated: BTreeSet<String>,
    /// Whether it also takes back the counts of the revisions that failed.
    pub reverts_failures: bool,
}

impl Observed {
    /// The current revision's workload, or what failed ones asked for if none was applied.
    pub(super) fn earlier(&self) -> &Workload {
        self.current.as_ref().unwrap_or(&self.instance.footprint.declared)
    }

    /// The overlays and parameters of the current revision, or of the latest if none was applied.
    pub(super) async fn overrides(&self, context: &Context) -> Result<Option<Overrides>, Failure> {
        if let Some(current) = &self.current {
            return Ok(current.overrides.clone());
        }
        let latest = context.instances.revisions(&self.instance).await?.pop();
        Ok(latest.map_or(Some(Overrides::default()), |revision| revision.workload.overrides))
    }

    pub(super) fn is_trusted(&self, application: &str) -> bool {
        self.live.applications.get(application).is_some_and(|running| running.trust)
    }

    /// The count to record for an application whose source states none.
    pub(super) fn earlier_counts(&self) -> BTreeMap<String, u32> {
        let live = self.live.applications.iter().map(|(name, app)| (name, self.live.count(app)));
        let stated = self.earlier().applications.iter().map(|(name, app)| (name, app.units));
        live.chain(stated).map(|(name, count)| (name.clone(), count)).collect()
    }

    /// Spares the units of each application, unless the request asks for its count.
    pub(super) fn spared(
        &self,
        wanted: &Workload,
        counts: &Counts,
        converge: bool,
    ) -> BTreeMap<String, Count> {
        let failed = Some(&self.instance.footprint.declared).filter(|_| counts.reverts_failures);
        let spared = wanted.applications.iter().filter_map(|(name, application)| {
            let mut earlier = failed.into_iter().chain([self.earlier()]);
            let is_new_count = earlier.any(|workload| {
                workload.applications.get(name).is_some_and(|had| had.units != application.units)
            });
            if counts.unstated.contains(name) {
                Some((name.clone(), Count::Unchanged))
            } else if converge || is_new_count || counts.named.contains(name) {
                None
            } else {
                Some((name.clone(), Count::AtLeast))
            }
        });
        spared.collect()
    }

    /// Warns of the options that somebody else has changed, and that `wanted` changes back.
    pub(super) fn reverted_options(&self, wanted: &Workload) -> Vec<String> {
        let asked = &self.instance.footprint.declared;
        let warnings = wanted.applications.iter().filter_map(|(name, application)| {
            let (running, earlier) =
                (self.live.applications.get(name)?, self.earlier().applications.get(name)?);
            let reverted = earlier.options.iter().filter(|(key, value)| {
                let Some(has) = running.options.get(*key) else { return false };
                // A failed revision may have set what the model has.
                let failed = asked.applications.get(name).and_then(|app| app.options.get(*key));
                let is_ours =
                    failed.into_iter().chain([*value]).any(|it| values::is_same(it, &has.value));
                let goes_back =
                    application.options.get(*key).map_or(has.is_set, |new| new == *value);
                goes_back && !is_ours
            });
            let keys = Vec::from_iter(reverted.map(|(key, _)| key));
            (!keys.is_empty()).then(|| {
                format!(
                    "somebody else changed these options of {name}, and this changes them back: {}",
                    listing(keys)
                )
            })
        });
        warnings.collect()
    }
}
