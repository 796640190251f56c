//! One application in its model, and the ways in which changes read and await it.

use std::sync::Arc;

use formats::directives::UnitPlacement;
use formats::listing;
use juju::Model;
use juju::status::Status;

use super::Address;
use crate::deployment::Deployer;
use crate::engine::{Operation, Step, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::models::{FoundModel, NamedModel, require_application};
use crate::inventory::workloads::{Goal, Units};
use crate::proto::ResolvedCharm;
use crate::readiness::{Expectations, WaitSettings};
use crate::redaction::Redactor;
use crate::workflows::Context;
use crate::{readiness, views};

pub struct ApplicationRef<'a> {
    pub context: &'a Context,
    pub place: FoundModel,
    pub model: Arc<Model>,
    pub name: &'a str,
}

impl<'a> ApplicationRef<'a> {
    pub fn new(context: &'a Context, place: FoundModel, name: &'a str) -> Result<Self, Failure> {
        Ok(Self { context, model: place.open(&context.controllers)?, place, name })
    }

    /// Finds the model, which need not have the application yet.
    pub async fn find(context: &'a Context, address: &'a Address) -> Result<Self, Failure> {
        let model =
            NamedModel { controller: address.controller.clone(), name: address.model.clone() };
        Self::new(context, model.find(&context.controllers).await?, &address.application)
    }

    pub fn deployer(
        &self,
        operation: &'a Operation,
        redactor: &Redactor,
    ) -> Result<Deployer<'a>, Failure> {
        let Context { controllers, artifacts, .. } = self.context;
        Ok(Deployer::new(operation, controllers, artifacts, self.place.clone())?
            .redacting(redactor.clone()))
    }

    /// The model's status, which must have the application.
    pub async fn require(&self) -> Result<Arc<Status>, Failure> {
        let status = self.model.status().await?;
        require_application(&status, self.name)?;
        Ok(status)
    }

    /// The model's status, once the controller can give it.
    pub async fn status(&self, operation: &Operation) -> Result<Arc<Status>, Failure> {
        Ok(operation.retry_read(|| self.model.status()).await?)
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

    /// Makes an idempotent change. `doing` is its headline, and its step's name.
    pub async fn apply<F>(
        &self,
        operation: &Operation,
        doing: &str,
        redactor: &Redactor,
        change: impl Fn() -> F,
    ) -> Result<(), Failure>
    where
        F: Future<Output = Result<(), juju::Error>>,
    {
        if matches!(operation.step(doing), Step::Done(())) {
            return Ok(());
        }
        operation.commit(Update::new().headline(doing)).await;
        let changed = operation.retry_write(change).await;
        changed.map_err(|error| {
            Failure::from(redactor.scrub_error(error)).within(&format!("{doing}: "))
        })?;
        operation.commit(Update::new().done(doing, &())).await;
        operation.note_activity();
        Ok(())
    }

    /// Journals which hooks a change should cause. Call this before the change; after a crash it
    /// returns the journalled answer.
    pub async fn expect(
        &self,
        operation: &Operation,
        step: &str,
        note: impl FnOnce(&mut Expectations, &Status),
    ) -> Result<Expectations, Failure> {
        let expect = async {
            let mut expectations = Expectations::default();
            note(&mut expectations, &*self.status(operation).await?);
            Ok(expectations)
        };
        operation.remember(step, expect).await
    }

    /// Waits for this application alone, unless the caller has skipped the wait.
    pub async fn await_ready(
        &self,
        operation: &Operation,
        units: Units,
        expectations: &Expectations,
        wait: &WaitSettings,
        redactor: &Redactor,
    ) -> Result<(), Failure> {
        if wait.skip {
            return Ok(());
        }
        let units = [(self.name.to_owned(), units)].into();
        let goal = Goal { units, relations: Vec::new(), accept: wait.accept.clone() };
        readiness::wait(operation, &self.model, &goal, expectations, wait, redactor).await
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
