//! Which operation holds what. A lock on `a` also covers its parts, such as `a, b`.
//!
//! Locks are taken in the transaction that inserts an operation, and released in the
//! one that ends it.

use sqlx::AnyExecutor;

use super::{Error, StopRequest, Store, Timed, Transaction};

/// Stands between a resource's name and that of a part of it.
pub const PART_SEPARATOR: &str = ", ";

#[derive(Debug)]
pub struct Holder {
    pub operation_id: String,
    pub kind: String,
    /// The resource that was requested. The lock that is held may be on its parent or
    /// on a part of it.
    pub resource: String,
    /// Whether the holder has been asked to stop.
    stopping: bool,
}

impl Store {
    pub async fn lock_holder(&self, resource: &str) -> Result<Option<Holder>, Error> {
        Ok(holders(&self.readers, resource).await?.pop())
    }

    /// Whether an operation that this one took over from has yet to end.
    pub async fn has_predecessor(&self, id: &str) -> Result<bool, Error> {
        let held =
            sqlx::query_scalar("SELECT resource FROM locks WHERE operation_id = $1").bind(id);
        let held: Vec<String> = held.fetch_all(&self.readers).timed().await?;
        for resource in held {
            if holders(&self.readers, &resource)
                .await?
                .iter()
                .any(|other| other.operation_id != id && other.stopping)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Takes the locks, and gives the operations that hold any of them already. If it `takes_over`,
/// those are asked to stop. If not, the caller must roll back.
pub(super) async fn take(
    transaction: &mut Transaction,
    id: &str,
    resources: &[String],
    takes_over: bool,
) -> Result<Vec<Holder>, Error> {
    let mut others = Vec::new();
    for resource in resources {
        others.extend(holders(&mut **transaction, resource).await?);
    }
    for holder in others.iter().filter(|_| takes_over) {
        super::operations::request_stop(
            &mut **transaction,
            &holder.operation_id,
            StopRequest::Takeover,
        )
        .await?;
    }
    for resource in resources {
        let query = sqlx::query(
            "INSERT INTO locks (operation_id, resource) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        query.bind(id).bind(resource).execute(&mut **transaction).timed().await?;
    }
    Ok(others)
}

pub(super) async fn holders(
    database: impl AnyExecutor<'_>,
    resource: &str,
) -> Result<Vec<Holder>, Error> {
    let rows: Vec<(String, String, Option<String>)> = sqlx::query_as(
        "SELECT id, kind, stop_request FROM locks JOIN operations ON id = operation_id
         WHERE substr($1 || $2, 1, length(resource || $2)) = resource || $2
            OR substr(resource, 1, length($1 || $2)) = $1 || $2
         ORDER BY id",
    )
    .bind(resource)
    .bind(PART_SEPARATOR)
    .fetch_all(database)
    .timed()
    .await?;
    let holder = |(operation_id, kind, stop_request): (_, _, Option<_>)| Holder {
        operation_id,
        kind,
        resource: resource.to_owned(),
        stopping: stop_request.is_some(),
    };
    Ok(rows.into_iter().map(holder).collect())
}
