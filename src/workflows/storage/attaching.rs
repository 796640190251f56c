//! AddStorage and AttachStorage: give a unit storage, and wait until its charm has taken it up.

use std::sync::Arc;

use formats::directives::StorageRequest;
use formats::names::unit_order;
use juju::{Model, Storage};
use serde::{Deserialize, Serialize};

use super::{find, read, until, until_free};
use crate::engine::Operation;
use crate::failure::{Failure, Reason};
use crate::inventory::models::find_unit;
use crate::inventory::workloads::{Goal, Units};
use crate::proto::{StorageResult, outcome};
use crate::readiness::confirmation::{confirm, missing_unless};
use crate::readiness::{self, Expectations, WaitSettings};
use crate::redaction::Redactor;
use crate::workflows::model_change::ModelChange;

#[derive(Serialize, Deserialize)]
pub struct AddStorage {
    pub unit: String,
    pub store: String,
    pub request: StorageRequest,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct AttachStorage {
    pub unit: String,
    pub id: String,
    pub wait: WaitSettings,
}

impl ModelChange for AddStorage {
    const KIND: &'static str = "AddStorage";

    /// The application's lock keeps other new storage from being mistaken for this.
    fn part(&self) -> String {
        format!("application {}", unit_order(&self.unit).0)
    }

    async fn check(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        resolve(model, &mut self.unit).await
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        let Self { unit, store, request, wait } = self;
        let own = || async {
            let is_own =
                |it: &Storage| it.unit.as_ref() == Some(unit) && unit_order(&it.id).0 == store;
            Ok::<_, juju::Error>(Vec::from_iter(
                model.storage().await?.into_iter().filter(is_own).map(|it| it.id),
            ))
        };
        let before = operation.remember("note the storage", operation.retry_read(own)).await?;
        let new = || async {
            let mut ids = own().await?;
            ids.retain(|id| !before.contains(id));
            Ok::<_, juju::Error>(ids)
        };
        let expectations = expect_hook(operation, model, unit, store).await?;
        let look = || async { Ok((!new().await?.is_empty()).then_some(())) };
        operation.reconcile("add", look, || model.add_storage(unit, store, request)).await?;
        let missing = || async {
            Ok(missing_unless(new().await?.len() as u32 >= request.count, "the new storage"))
        };
        confirm(operation, missing).await?;
        let ids = operation.retry_read(new).await?;
        await_use(operation, model, unit, &ids, &expectations, wait).await?;
        Ok(outcome::Result::AddStorage(StorageResult { ids }))
    }
}

impl ModelChange for AttachStorage {
    const KIND: &'static str = "AttachStorage";

    fn part(&self) -> String {
        format!("application {}", unit_order(&self.unit).0)
    }

    async fn check(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        resolve(model, &mut self.unit).await?;
        let Some(other) = find(model, &self.id).await?.unit.filter(|it| *it != self.unit) else {
            return Ok(());
        };
        Err(Reason::ChangeNotPossible
            .because(format!("{} is attached to {other}; detach it first", self.id)))
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        let Self { unit, id, wait } = self;
        let look = || async {
            Ok(read(model, id).await?.filter(|it| it.unit.as_ref() == Some(unit)).map(drop))
        };
        let mut expectations = Expectations::default();
        if operation.has_begun("attach") || operation.retry_read(look).await?.is_none() {
            if !operation.has_begun("attach") {
                until_free(operation, model, id).await?;
            }
            expectations = expect_hook(operation, model, unit, unit_order(id).0).await?;
            operation.reconcile("attach", look, || model.attach_storage(id, unit)).await?;
        }
        confirm(operation, || async {
            Ok(missing_unless(look().await?.is_some(), "the attachment"))
        })
        .await?;
        let ids = vec![id.clone()];
        await_use(operation, model, unit, &ids, &expectations, wait).await?;
        Ok(outcome::Result::AttachStorage(StorageResult { ids }))
    }
}

async fn resolve(model: &Arc<Model>, unit: &mut String) -> Result<(), Failure> {
    let status = model.status().await?;
    find_unit(&status, unit).map_err(|failure| failure.in_field("unit"))?.0.clone_into(unit);
    Ok(())
}

async fn expect_hook(
    operation: &Operation,
    model: &Arc<Model>,
    unit: &str,
    store: &str,
) -> Result<Expectations, Failure> {
    let expect = async {
        let status = operation.retry_read(|| model.status()).await?;
        Ok(Expectations::storage(&status, unit, store))
    };
    operation.remember("expect storage-attached", expect).await
}

async fn await_use(
    operation: &Operation,
    model: &Arc<Model>,
    unit: &str,
    ids: &[String],
    expectations: &Expectations,
    wait: &WaitSettings,
) -> Result<(), Failure> {
    if wait.skip {
        return Ok(());
    }
    for id in ids {
        until(operation, model, id, "be attached", |it| {
            it.is_some_and(|it| it.status == "attached")
        })
        .await?;
    }
    let units = [(unit_order(unit).0.to_owned(), Units::AtLeast(0))].into();
    let goal = Goal { units, relations: Vec::new(), accept: wait.accept.clone() };
    readiness::wait(operation, model, &goal, expectations, wait, Redactor::NONE).await
}
