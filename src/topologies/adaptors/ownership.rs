//! Tracks what an application has created in a service that does not record ownership.
//!
//! A resource is stored as in doubt before `Ledger::change` calls the service, so a crash cannot
//! leave it unrecorded.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::peer::{Error, Kind};
use super::{Run, Subject};
use crate::failure::{Failure, Reason};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ownership {
    /// A call to create or remove the resource was begun, and its outcome is not known.
    InDoubt,
    Ours,
}

/// One adaptor's stored list of resources. An unlisted resource is not this application's.
pub struct Ledger {
    adaptor: &'static str,
    stored: Stored,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    holds: BTreeMap<String, Ownership>,
}

impl Ledger {
    pub async fn read(subject: &Subject<'_>, adaptor: &'static str) -> Result<Self, Failure> {
        let stored = match subject.state(adaptor).await? {
            None => Stored::default(),
            Some(state) => serde_json::from_slice(&state).map_err(|_| {
                Reason::Internal.because(format!("the {adaptor} adaptor's state cannot be read"))
            })?,
        };
        Ok(Self { adaptor, stored })
    }

    pub fn hold(&self, name: &str) -> Option<Ownership> {
        self.stored.holds.get(name).copied()
    }

    pub fn names(&self) -> Vec<String> {
        self.stored.holds.keys().cloned().collect()
    }

    pub async fn record(&mut self, run: &Run<'_>, name: &str, hold: Option<Ownership>) {
        match hold {
            Some(hold) => self.stored.holds.insert(name.to_owned(), hold),
            None => self.stored.holds.remove(name),
        };
        run.save_state(self.adaptor, serde_json::to_vec(&self.stored).unwrap_or_default()).await;
    }

    /// Runs `call`, and on success records `name` as `goal`. A crash in between leaves it in doubt.
    pub async fn change(
        &mut self,
        run: &Run<'_>,
        name: &str,
        goal: Option<Ownership>,
        call: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let before = self.hold(name);
        let change = async {
            self.record(run, name, Some(Ownership::InDoubt)).await;
            let outcome = call.await;
            let after = match &outcome {
                Ok(()) => goal,
                Err(error) if error.had_no_effect() => before,
                // If the service reports that a removal failed, the resource is still ours.
                Err(error) if error.kind == Kind::Failed && goal.is_none() => before,
                Err(_) => Some(Ownership::InDoubt),
            };
            self.record(run, name, after).await;
            run.operation.note_activity();
            outcome
        };
        run.operation.shield(change).await
    }
}
