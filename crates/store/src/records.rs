//! Named records that outlive operations. Nearly all are written through an operation's commit.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cipher::{Cipher, place};
use super::sql::{Cell, Sql, first, parameters};
use super::{Error, Store, Timed};

const FIND: &str = "SELECT payload FROM records WHERE collection = $1 AND name = $2";

#[derive(Clone, Debug)]
pub struct RecordKey {
    pub collection: String,
    pub name: String,
}

#[derive(Clone)]
pub struct Record {
    pub key: RecordKey,
    pub payload: Vec<u8>,
}

impl RecordKey {
    pub(super) async fn delete(&self, database: &mut impl Sql) -> Result<(), Error> {
        let delete = "DELETE FROM records WHERE collection = $1 AND name = $2";
        database.run(delete, parameters![&*self.collection, &*self.name]).await.map(drop)
    }
}

impl Record {
    pub fn json(key: RecordKey, value: &impl Serialize) -> Result<Self, Error> {
        let payload = serde_json::to_vec(value).map_err(Error::Unwritable)?;
        Ok(Self { key, payload })
    }

    pub(super) async fn insert(
        &self,
        database: &mut impl Sql,
        cipher: &Cipher,
    ) -> Result<(), Error> {
        let insert = "INSERT INTO records (collection, name, payload) VALUES ($1, $2, $3)";
        self.write(database, cipher, insert).await
    }

    pub(super) async fn set(&self, database: &mut impl Sql, cipher: &Cipher) -> Result<(), Error> {
        let upsert = "INSERT INTO records (collection, name, payload) VALUES ($1, $2, $3)
                      ON CONFLICT (collection, name) DO UPDATE SET payload = excluded.payload";
        self.write(database, cipher, upsert).await
    }

    async fn write(
        &self,
        database: &mut impl Sql,
        cipher: &Cipher,
        statement: &str,
    ) -> Result<(), Error> {
        let RecordKey { collection, name } = &self.key;
        let sealed = cipher.seal(&place::record(collection, name), &self.payload)?;
        database.run(statement, parameters![&**collection, &**name, &*sealed]).await.map(drop)
    }

    /// The parser's error is left out, as it may quote a secret.
    pub fn decode<T: DeserializeOwned>(noun: &'static str, payload: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(payload).map_err(|_| Error::Unreadable(noun))
    }
}

impl Store {
    pub async fn record(&self, key: &RecordKey) -> Result<Option<Vec<u8>>, Error> {
        self.opened(key, self.look_up(FIND, &[&key.collection, &key.name]).await?)
    }

    pub(super) async fn record_in(
        &self,
        database: &mut impl Sql,
        key: &RecordKey,
    ) -> Result<Option<Vec<u8>>, Error> {
        self.opened(key, database.run(FIND, parameters![&*key.collection, &*key.name]).await?)
    }

    fn opened(&self, key: &RecordKey, found: Vec<Vec<Cell>>) -> Result<Option<Vec<u8>>, Error> {
        let place = place::record(&key.collection, &key.name);
        first(found).bytes.map(|sealed| self.cipher.open(&place, &sealed)).transpose()
    }

    /// Lists the payloads of a collection's records whose names come after `after`.
    pub async fn records(
        &self,
        collection: &str,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let rows: Vec<(String, Vec<u8>)> = sqlx::query_as(
            "SELECT name, payload FROM records WHERE collection = $1 AND name > $2
             ORDER BY name LIMIT $3",
        )
        .bind(collection)
        .bind(after)
        .bind(i64::from(limit))
        .fetch_all(&self.readers)
        .timed()
        .await?;
        rows.iter()
            .map(|(name, sealed)| self.cipher.open(&place::record(collection, name), sealed))
            .collect()
    }

    /// Writes a record that belongs to no operation.
    pub async fn put_record(&self, record: &Record) -> Result<(), Error> {
        let mut transaction = self.begin().await?;
        record.set(&mut *transaction, &self.cipher).await?;
        transaction.commit().timed().await
    }
}
