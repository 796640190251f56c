//! One application in its model, and the ways in which changes read and await it.

use std::sync::Arc;

use formats::directives::UnitPlacement;
use formats::listing;
use juju::Model;
use juju::status::Status;

use crate::failure::{Failure, Reason};
use crate::operations::{Operation, Step, Update};
use crate::proto::ResolvedCharm;
use crate::workflows::actions::require_application;
use crate::workflows::artifacts::Artifacts;
use crate::workflows::deployment::{Deployer, Suppliers};
use crate::workflows::persistence::persist;
use crate::workflows::readiness::{self, Expectations, Goal, Units, WaitSettings};
use crate::workflows::redaction::Secrets;
use crate::workflows::repositories::Repositories;
use crate::workflows::views;

pub struct Site<'a> {
    pub model: Arc<Model>,
    /// The application's.
    pub name: &'a str,
    pub artifacts: &'a Artifacts,
    pub repositories: &'a Repositories,
}

impl Site<'_> {
    /// The model's status, which must have the application.
    pub async fn require(&self) -> Result<Arc<Status>, Failure> {
        let status = self.model.status().await?;
        require_application(&status, self.name)?;
        Ok(status)
    }

    /// The model's status, once the controller can give it.
    pub async fn status(&self, operation: &Operation) -> Result<Arc<Status>, Failure> {
        Ok(persist(operation, || self.model.status()).await?)
    }

    pub fn suppliers(&self) -> Suppliers<'_> {
        Suppliers { artifacts: self.artifacts, repositories: self.repositories, charmhub: None }
    }

    pub fn deployer<'a>(&'a self, operation: &'a Operation, secrets: &'a Secrets) -> Deployer<'a> {
        Deployer::new(operation, &self.model, self.artifacts, secrets)
    }

    pub fn units(&self, status: &Status) -> Vec<String> {
        status.units_of(self.name).into_iter().map(|(name, _)| name.to_owned()).collect()
    }

    pub fn charm(&self, status: &Status) -> Option<ResolvedCharm> {
        status.applications.get(self.name).map(views::charm)
    }

    pub fn require_units(&self, status: &Status, wanted: &[String]) -> Result<(), Failure> {
        let known = self.units(status);
        let Some(unit) = wanted.iter().find(|unit| !known.contains(unit)) else { return Ok(()) };
        let message = format!("{} has no unit {unit} (it has: {})", self.name, listing(known));
        Err(Reason::UnitNotFound.because(message).in_field("units"))
    }

    /// Makes a change that is safe to repeat. `doing` is its headline, and its step's name.
    pub async fn apply<F>(
        &self,
        operation: &Operation,
        doing: &str,
        secrets: &Secrets,
        change: impl Fn() -> F,
    ) -> Result<(), Failure>
    where
        F: Future<Output = Result<(), juju::Error>>,
    {
        if matches!(operation.step(doing), Step::Done(())) {
            return Ok(());
        }
        operation.commit(Update::new().headline(doing)).await;
        let changed = persist(operation, || operation.shield(change())).await;
        changed.map_err(|error| {
            Failure::from(secrets.scrub_error(error)).within(&format!("{doing}: "))
        })?;
        operation.commit(Update::new().done(doing, &())).await;
        operation.heard();
        Ok(())
    }

    /// Notes which hooks a change should cause. It must come before the change, and gives the same
    /// after a crash.
    pub async fn expect(
        &self,
        operation: &Operation,
        step: &str,
        note: impl FnOnce(&mut Expectations, &Status),
    ) -> Result<Expectations, Failure> {
        if let Step::Done(expectations) = operation.step(step) {
            return Ok(expectations);
        }
        let mut expectations = Expectations::default();
        note(&mut expectations, &*self.status(operation).await?);
        operation.commit(Update::new().done(step, &expectations)).await;
        Ok(expectations)
    }

    /// Waits for this application alone, unless the caller has skipped the wait.
    pub async fn await_ready(
        &self,
        operation: &Operation,
        units: Units,
        expectations: &Expectations,
        wait: &WaitSettings,
        secrets: &Secrets,
    ) -> Result<(), Failure> {
        if wait.skip {
            return Ok(());
        }
        let units = [(self.name.to_owned(), units)].into();
        let goal = Goal { units, relations: Vec::new(), accept: wait.accept.clone() };
        readiness::wait(operation, &self.model, &goal, expectations, wait, secrets).await
    }
}

pub fn check_placement(
    status: &Status,
    placement: &[UnitPlacement],
    units: u32,
) -> Result<(), Failure> {
    let mut machines = placement.iter().filter_map(UnitPlacement::machine);
    let problem = if status.model.is_kubernetes() && !placement.is_empty() {
        "a Kubernetes model has no machines; leave it out".to_owned()
    } else if placement.len() > units as usize {
        format!("it has {} places for {units} units", placement.len())
    } else if let Some(id) = machines.find(|id| status.machine(id).is_none()) {
        format!("the model has no machine {id} (it has: {})", listing(status.machines.keys()))
    } else {
        return Ok(());
    };
    Err(Failure::invalid_field("placement", problem))
}
