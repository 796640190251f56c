//! Which operation holds what. A lock on `a` also covers its parts, such as `a, b`.
//!
//! Locks are taken in the transaction that inserts an operation, and released in the
//! one that ends it.

use super::operations::request_stop;
use super::sql::{Cell, Sql, parameters};
use super::{Error, StopRequest, Store, Timed};

/// Stands between a resource's name and that of a part of it.
pub const PART_SEPARATOR: &str = ", ";
/// The cross join makes SQLite begin with the few locks, and not with every operation in order.
const FIND_HOLDERS: &str = "SELECT id, kind, stop_request FROM locks CROSS JOIN operations
    WHERE id = operation_id
      AND (substr($1 || $2, 1, length(resource || $2)) = resource || $2
       OR substr(resource, 1, length($1 || $2)) = $1 || $2)
    ORDER BY id";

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
        Ok(self.holders(resource).await?.pop())
    }

    async fn holders(&self, resource: &str) -> Result<Vec<Holder>, Error> {
        as_holders(resource, self.look_up(FIND_HOLDERS, &[resource, PART_SEPARATOR]).await?)
    }

    /// Whether an operation that this one took over from has yet to end.
    pub async fn has_predecessor(&self, id: &str) -> Result<bool, Error> {
        let held =
            sqlx::query_scalar("SELECT resource FROM locks WHERE operation_id = $1").bind(id);
        let held: Vec<String> = held.fetch_all(&self.readers).timed().await?;
        for resource in held {
            if self
                .holders(&resource)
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

/// Takes the locks, and asks the operations that hold any of them already to stop.
pub(super) async fn take(
    database: &mut impl Sql,
    id: &str,
    resources: &[String],
    from: &[Holder],
) -> Result<(), Error> {
    for holder in from {
        request_stop(database, &holder.operation_id, StopRequest::Takeover).await?;
    }
    for resource in resources {
        let insert =
            "INSERT INTO locks (operation_id, resource) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        database.run(insert, parameters![id, &**resource]).await?;
    }
    Ok(())
}

pub(super) async fn holders(database: &mut impl Sql, resource: &str) -> Result<Vec<Holder>, Error> {
    as_holders(resource, database.run(FIND_HOLDERS, parameters![resource, PART_SEPARATOR]).await?)
}

fn as_holders(resource: &str, rows: Vec<Vec<Cell>>) -> Result<Vec<Holder>, Error> {
    let holder = |row: Vec<Cell>| {
        let [operation_id, kind, stop_request] =
            <[Cell; 3]>::try_from(row).ok()?.map(|cell| cell.text);
        let (resource, stopping) = (resource.to_owned(), stop_request.is_some());
        Some(Holder { operation_id: operation_id?, kind: kind?, resource, stopping })
    };
    rows.into_iter().map(holder).collect::<Option<_>>().ok_or(Error::Unreadable("lock"))
}
