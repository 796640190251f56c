//! DetachStorage and RemoveStorage. Data goes only when the caller has asked for that.

use std::sync::Arc;

use juju::Model;
use serde::{Deserialize, Serialize};

use super::{find, read, until, until_free};
use crate::engine::Operation;
use crate::failure::{Failure, Reason};
use crate::proto::{StorageResult, outcome};
use crate::workflows::model_change::ModelChange;

#[derive(Serialize, Deserialize)]
pub struct DetachStorage {
    pub id: String,
    /// The unit that it was attached to when the request was checked.
    pub unit: Option<String>,
    pub force: bool,
    pub skip_wait: bool,
}

#[derive(Serialize, Deserialize)]
pub struct RemoveStorage {
    pub id: String,
    pub destroy: bool,
    pub skip_wait: bool,
}

impl ModelChange for DetachStorage {
    const KIND: &'static str = "DetachStorage";

    fn part(&self) -> String {
        format!("storage {}", self.id)
    }

    async fn check(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        let storage = find(model, &self.id).await?;
        if storage.unit.is_some() && storage.is_ephemeral() {
            let message = format!(
                "{} is part of its machine (pool {}), so detaching it would lose its data",
                self.id, storage.pool
            );
            return Err(Reason::ChangeNotPossible.because(message));
        }
        self.unit = storage.unit;
        Ok(())
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        let Self { id, unit, force, skip_wait } = self;
        if let Some(name) = unit {
            let look = || async {
                Ok(read(model, id).await?.is_none_or(|it| it.unit != *unit).then_some(()))
            };
            operation.reconcile("detach", look, || model.detach_storage(id, name, *force)).await?;
        }
        if !skip_wait {
            until_free(operation, model, id).await?;
        }
        Ok(outcome::Result::DetachStorage(StorageResult { ids: vec![id.clone()] }))
    }
}

impl ModelChange for RemoveStorage {
    const KIND: &'static str = "RemoveStorage";

    fn part(&self) -> String {
        format!("storage {}", self.id)
    }

    async fn check(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        let Some(unit) = find(model, &self.id).await?.unit else { return Ok(()) };
        Err(Reason::ChangeNotPossible
            .because(format!("{} is attached to {unit}; detach it first", self.id)))
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        let Self { id, destroy, skip_wait } = self;
        operation.retry_write(|| model.remove_storage(id, *destroy)).await?;
        if !skip_wait {
            until(operation, model, id, "go", |found| found.is_none()).await?;
        }
        Ok(outcome::Result::RemoveStorage(StorageResult { ids: vec![id.clone()] }))
    }
}
