//! What other operations of the same kind have done, for one that must tell its work from theirs.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::retry::retry_store;
use super::{Operation, Step};
use crate::failure::Failure;
use crate::proto::Outcome;

/// Allows for clocks that differ, and for those that are read to the second.
const CLOCK_ALLOWANCE: Duration = Duration::from_secs(10);

pub enum Sibling<P, T> {
    Running { plan: P, step: Step<T> },
    Ended(Box<Outcome>),
}

impl Operation {
    /// Passes `visit` each other operation of this kind that has run at any time since this one
    /// began, and whose target begins with `prefix`. A running one comes with one step of its
    /// journal.
    pub async fn visit_siblings<P: DeserializeOwned, T: DeserializeOwned>(
        &self,
        prefix: &str,
        step: &str,
        mut visit: impl FnMut(Sibling<P, T>),
    ) -> Result<(), Failure> {
        let store = &self.engine.store;
        let since = self.created_at().checked_sub(CLOCK_ALLOWANCE).unwrap_or(Timestamp::MIN);
        let rows = retry_store(|| store.operations_since(&self.row.kind, since)).await?;
        for row in rows.iter().filter(|row| row.id != self.id() && row.target.starts_with(prefix)) {
            // Ending deletes the plan and the journal together, so the plan is read second.
            let journal = retry_store(|| store.steps(&row.id)).await?;
            if let Some(plan) = retry_store(|| store.plan(&row.id)).await? {
                let plan = store::Record::decode("plan", &plan)?;
                visit(Sibling::Running { plan, step: Step::read(step, journal.get(step)) });
            } else if let Some(outcome) = self.engine.get(&row.id).await?.outcome {
                visit(Sibling::Ended(outcome.into()));
            }
        }
        Ok(())
    }
}
