//! Adds and removes units on machines, once each, even if the controller's replies are lost.

use std::time::Duration;

use formats::directives::UnitPlacement;
use juju::UnitRemoval;
use tokio::time::sleep;

use super::Deployer;
use crate::engine::Step;
use crate::failure::Failure;

/// After a lost reply, the call counts as finished once no unit has appeared for this long.
const QUIET_PERIOD: Duration = Duration::from_secs(2);

impl Deployer<'_> {
    /// Adds units. A retry asks only for the units that have not appeared since the first attempt.
    pub async fn add_units(
        &self,
        step: &str,
        application: &str,
        count: usize,
        placement: &[UnitPlacement],
    ) -> Result<(), Failure> {
        if count == 0 || matches!(self.operation.step(step), Step::Done(())) {
            return Ok(());
        }
        let census = format!("{step}: census");
        let list = self.operation.retry_read(|| self.units(application));
        let before = self.operation.remember(&census, list).await?;
        let added = || async {
            let units = self.units(application).await?;
            Ok::<_, juju::Error>(units.iter().filter(|unit| !before.contains(unit)).count())
        };
        // The controller may still be working through a call whose answer was lost.
        let look = || async {
            let (mut earlier, mut now) = (None, added().await?);
            while now < count && earlier != Some(now) {
                sleep(QUIET_PERIOD).await;
                (earlier, now) = (Some(now), added().await?);
            }
            Ok((now >= count).then_some(()))
        };
        let act = || async {
            let added = added().await?;
            if added >= count {
                return Ok(());
            }
            let placement = placement.get(added..).unwrap_or_default();
            self.model.add_units(application, count - added, placement).await
        };
        let added = self.operation.reconcile(step, look, act).await;
        added.map_err(|error| self.failure(&format!("add units to {application}"), error))
    }

    /// Starts a unit's removal, and does not wait for it. This is idempotent.
    pub async fn remove_unit(
        &self,
        application: &str,
        unit: &String,
        removal: UnitRemoval,
    ) -> Result<(), Failure> {
        let destroy = || async {
            match self.model.destroy_unit(unit, removal).await {
                // Juju gives no code for a unit that is gone already.
                Err(juju::Error::Refused { .. })
                    if !self.units(application).await?.contains(unit) =>
                {
                    Ok(())
                }
                answer => answer,
            }
        };
        self.write(&format!("remove {unit}"), destroy).await
    }

    async fn units(&self, application: &str) -> Result<Vec<String>, juju::Error> {
        let status = self.model.status().await?;
        Ok(status.units_of(application).into_iter().map(|(name, _)| name.to_owned()).collect())
    }
}
