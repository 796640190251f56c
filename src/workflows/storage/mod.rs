//! A model's storage, and its pools.

mod attaching;
mod pools;
mod removal;

use formats::listing;
use juju::{Model, Storage};

pub use self::attaching::{AddStorage, AttachStorage};
pub use self::pools::{CreateStoragePool, RemoveStoragePool, pools};
pub use self::removal::{DetachStorage, RemoveStorage};
use crate::engine::Operation;
use crate::failure::{Failure, Reason};
use crate::readiness::confirmation::until_settled;
use crate::{proto, views};

pub async fn list(model: &Model) -> Result<Vec<proto::Storage>, Failure> {
    Ok(model.storage().await?.into_iter().map(views::storage).collect())
}

async fn read(model: &Model, id: &str) -> Result<Option<Storage>, juju::Error> {
    Ok(model.storage().await?.into_iter().find(|storage| storage.id == id))
}

pub async fn find(model: &Model, id: &str) -> Result<Storage, Failure> {
    let all = model.storage().await?;
    let known = listing(all.iter().map(|storage| &storage.id));
    all.into_iter().find(|storage| storage.id == id).ok_or_else(|| {
        let message = format!("the model has no storage {id:?} (it has: {known})");
        Reason::StorageNotFound.because(message).in_field("storage")
    })
}

/// Waits until storage, or its absence, is as `is_reached` wants it. `goal` follows "to".
async fn until(
    operation: &Operation,
    model: &Model,
    id: &str,
    goal: &str,
    is_reached: impl Fn(Option<&Storage>) -> bool + Sync,
) -> Result<(), Failure> {
    let awaited = || async {
        let found = read(model, id).await?;
        let state = found
            .as_ref()
            .map_or("absent".to_owned(), |it| views::in_words(&it.status, &it.message));
        Ok((!is_reached(found.as_ref())).then(|| format!("storage {id} to {goal}: it is {state}")))
    };
    until_settled(operation, awaited).await
}

/// Juju 4 never mounts storage that is attached while its last attachment is still being removed.
pub async fn until_free(operation: &Operation, model: &Model, id: &str) -> Result<(), Failure> {
    let is_free = |it: &Storage| {
        it.unit.is_none() && !it.is_on_machine && !matches!(&*it.status, "attached" | "detaching")
    };
    until(operation, model, id, "leave its machine", |found| found.is_none_or(is_free)).await
}
