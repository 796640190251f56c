//! Reading the key file, and moving the store from old keys to the current one.
//!
//! An old key is retired only after every replica uses the current key and every payload has been
//! encrypted with it.

use std::path::Path;
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use sqlx::AssertSqlSafe;

use super::cipher::{Cipher, KeyBytes, place};
use super::{Error, OpenError, Store, Timed};

const ROWS_PER_ROUND: i64 = 10_000;
const ROWS_PER_TRANSACTION: usize = 32;

/// A column of sealed payloads, with the one or two columns that name a row.
struct Sealed {
    table: &'static str,
    column: &'static str,
    first: &'static str,
    second: &'static str,
    second_type: &'static str,
    place: fn(&str, &str) -> String,
}

const fn sealed(
    table: &'static str,
    column: &'static str,
    [first, second, second_type]: [&'static str; 3],
    place: fn(&str, &str) -> String,
) -> Sealed {
    Sealed { table, column, first, second, second_type, place }
}

const SEALED: [Sealed; 8] = [
    sealed("feed", "payload", ["id", "id", "TEXT"], |id, _| place::notice(id)),
    sealed("operations", "request_digest", ["id", "id", "TEXT"], |id, _| place::request_digest(id)),
    sealed("operations", "outstanding", ["id", "id", "TEXT"], |id, _| place::outstanding(id)),
    sealed("plans", "payload", ["operation_id", "operation_id", "TEXT"], |id, _| place::plan(id)),
    sealed("events", "payload", ["operation_id", "sequence", "BIGINT"], |id, n| {
        place::event(id, n)
    }),
    sealed("steps", "payload", ["operation_id", "name", "TEXT"], place::step),
    sealed("records", "payload", ["collection", "name", "TEXT"], place::record),
    sealed("artifact_chunks", "payload", ["upload_id", "position", "BIGINT"], |id, n| {
        place::chunk(id, n)
    }),
];

/// The first key seals, and the others only open.
pub fn read(path: &Path) -> Result<Cipher, OpenError> {
    let text = fs::read(path).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => OpenError::WrongKey(path.to_owned()),
        _ => OpenError::Io { path: path.to_owned(), cause },
    })?;
    let text = formats::yaml::decode(&text).unwrap_or_default();
    let lines = text.lines().map(str::trim);
    let parse = |line| {
        KeyBytes::try_from(hex::decode(line).ok().or_else(|| BASE64_STANDARD.decode(line).ok())?)
            .ok()
    };
    let keys: Option<Vec<_>> =
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(parse).collect();
    match keys.as_deref() {
        Some([current, others @ ..]) => Ok(Cipher::new(current, others)),
        _ => Err(OpenError::MalformedKey(path.to_owned())),
    }
}

impl Store {
    /// Registers the current key. Returns false if the store needs a key that the key file lacks.
    pub(super) async fn adopt_key(&self) -> Result<bool, Error> {
        let mut transaction = self.begin().await?;
        self.dialect.take_turn(&mut transaction).await?;
        let needed: Vec<String> =
            sqlx::query_scalar("SELECT id FROM keys").fetch_all(&mut *transaction).timed().await?;
        if !needed.iter().all(|id| self.cipher.has_key(id)) {
            return Ok(false);
        }
        let register = sqlx::query("INSERT INTO keys (id) VALUES ($1) ON CONFLICT DO NOTHING");
        register.bind(self.cipher.key_id()).execute(&mut *transaction).timed().await?;
        // The replica registers in the same transaction, or another could retire the key first.
        self.renew_in(&mut transaction, super::leases::FIRST_TERM).await?;
        transaction.commit().timed().await?;
        Ok(true)
    }

    /// Re-encrypts every payload once all replicas use the current key, and returns the ids of the
    /// keys that are then no longer needed.
    pub async fn retire_old_keys(&self) -> Result<Vec<String>, Error> {
        // A replica whose lease has lapsed counts too, since it may only be paused.
        const RETIRABLE: &str =
            "FROM keys WHERE id <> $1 AND NOT EXISTS (SELECT 1 FROM replicas WHERE key_id <> $1)";
        let old = sqlx::query_scalar::<_, String>(AssertSqlSafe(format!("SELECT id {RETIRABLE}")));
        if old.bind(self.cipher.key_id()).fetch_all(&self.readers).timed().await?.is_empty() {
            return Ok(Vec::new());
        }
        for column in &SEALED {
            while self.reseal_some(column).await? {}
        }
        let retire = sqlx::query_scalar(AssertSqlSafe(format!("DELETE {RETIRABLE} RETURNING id")));
        retire.bind(self.cipher.key_id()).fetch_all(&self.writer).timed().await
    }

    /// Re-encrypts one batch of payloads that have an old key, and returns whether there were any.
    async fn reseal_some(&self, sealed: &Sealed) -> Result<bool, Error> {
        let Sealed { table, column, first, second, second_type, place } = sealed;
        let header = self.cipher.header();
        let stale = format!(
            "SELECT {first}, CAST({second} AS TEXT) FROM {table} WHERE substr({column}, 1, {}) <> $1 LIMIT $2",
            header.len()
        );
        let stale = sqlx::query_as(AssertSqlSafe(stale)).bind(header).bind(ROWS_PER_ROUND);
        let stale: Vec<(String, String)> = stale.fetch_all(&self.readers).timed().await?;
        let row = format!("{first} = $1 AND {second} = CAST($2 AS {second_type})");
        for batch in stale.chunks(ROWS_PER_TRANSACTION) {
            let mut transaction = self.begin().await?;
            for (first, second) in batch {
                let read = sqlx::query_scalar(AssertSqlSafe(format!(
                    "SELECT {column} FROM {table} WHERE {row}"
                )));
                let old: Option<Option<Vec<u8>>> =
                    read.bind(first).bind(second).fetch_optional(&mut *transaction).timed().await?;
                let Some(old) = old.flatten() else { continue };
                let (cipher, place) = (self.cipher.clone(), place(first, second));
                let reseal = move || {
                    Ok::<_, Error>((cipher.seal(&place, &cipher.open(&place, &old)?)?, old))
                };
                let (new, old) = tokio::task::spawn_blocking(reseal).await??;
                // The update is skipped if the payload has been rewritten since it was read.
                let write =
                    format!("UPDATE {table} SET {column} = $3 WHERE {row} AND {column} = $4");
                let write =
                    sqlx::query(AssertSqlSafe(write)).bind(first).bind(second).bind(new).bind(old);
                write.execute(&mut *transaction).timed().await?;
            }
            transaction.commit().timed().await?;
        }
        Ok(!stale.is_empty())
    }
}
