//! CreateStoragePool and RemoveStoragePool.

use std::sync::Arc;

use formats::listing;
use juju::{Model, StoragePool};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::Operation;
use crate::failure::{Failure, Reason};
use crate::proto::{self, StoragePoolResult, outcome};
use crate::readiness::confirmation::{confirm, missing_unless};
use crate::redaction::Redactor;
use crate::workflows::model_change::ModelChange;

#[derive(Serialize, Deserialize)]
pub struct CreateStoragePool {
    pub pool: StoragePool,
}

#[derive(Serialize, Deserialize)]
pub struct RemoveStoragePool {
    pub name: String,
}

pub async fn pools(model: &Model) -> Result<Vec<proto::StoragePool>, Failure> {
    let view = |StoragePool { name, provider, attrs }| proto::StoragePool {
        name,
        provider,
        attributes: Some(proto::to_struct(attrs)),
    };
    Ok(model.storage_pools().await?.into_iter().map(view).collect())
}

async fn read(model: &Model, name: &str) -> Result<Option<StoragePool>, juju::Error> {
    Ok(model.storage_pools().await?.into_iter().find(|pool| pool.name == name))
}

impl CreateStoragePool {
    /// Juju 4 stores every setting as text.
    fn is(&self, found: &StoragePool) -> bool {
        let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let settings = |pool: &StoragePool| {
            Vec::from_iter(pool.attrs.iter().map(|(key, value)| (key.clone(), text(value))))
        };
        found.provider == self.pool.provider && settings(found) == settings(&self.pool)
    }
}

impl ModelChange for CreateStoragePool {
    const KIND: &'static str = "CreateStoragePool";

    fn part(&self) -> String {
        format!("storage pool {}", self.pool.name)
    }

    async fn check(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        if read(model, &self.pool.name).await?.is_none_or(|found| self.is(&found)) {
            return Ok(());
        }
        let message = format!("{} exists, and differs; choose another name", self.part());
        Err(Reason::PoolExists.because(message).in_field("name"))
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        let Self { pool } = self;
        let look =
            || async { Ok(read(model, &pool.name).await?.filter(|it| self.is(it)).map(drop)) };
        if operation.retry_read(look).await?.is_none() {
            let redactor = Redactor::among(pool.attrs.values());
            let create = || async {
                model.create_storage_pool(pool).await.map_err(|it| redactor.scrub_error(it))
            };
            operation.reconcile("create", look, create).await?;
        }
        confirm(operation, || async { Ok(missing_unless(look().await?.is_some(), "the pool")) })
            .await?;
        Ok(outcome::Result::CreateStoragePool(StoragePoolResult { name: pool.name.clone() }))
    }
}

impl ModelChange for RemoveStoragePool {
    const KIND: &'static str = "RemoveStoragePool";

    fn part(&self) -> String {
        format!("storage pool {}", self.name)
    }

    async fn check(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        let names = Vec::from_iter(model.storage_pools().await?.into_iter().map(|pool| pool.name));
        if names.contains(&self.name) {
            return Ok(());
        }
        let message = format!("the model has no {} (it has: {})", self.part(), listing(names));
        Err(Reason::PoolNotFound.because(message).in_field("name"))
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        let look = || async { Ok(read(model, &self.name).await?.is_none().then_some(())) };
        operation.reconcile("remove", look, || model.remove_storage_pool(&self.name)).await?;
        confirm(operation, || async { Ok(missing_unless(look().await?.is_some(), "the removal")) })
            .await?;
        Ok(outcome::Result::RemoveStoragePool(StoragePoolResult { name: self.name.clone() }))
    }
}
