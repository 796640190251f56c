//! The statements that both of the store's drivers can run.
//!
//! sqlx takes each statement to a thread and back, which costs more than SQLite's own work. So the
//! frequent statements are written against this trait, and run directly on SQLite's connection.

use rusqlite::ToSql;
use rusqlite::types::{ToSqlOutput, ValueRef};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row as _};

use super::{Error, Timed};

/// The value for one of a statement's `$1`, `$2` and so on. PostgreSQL needs a null's type too.
#[derive(Clone, Copy)]
pub enum Parameter<'a> {
    Integer(Option<i64>),
    Text(Option<&'a str>),
    Bytes(Option<&'a [u8]>),
}

/// One column of one row.
#[derive(Default)]
pub struct Cell {
    pub integer: Option<i64>,
    pub text: Option<String>,
    pub bytes: Option<Vec<u8>>,
}

pub trait Sql: Send {
    /// Runs a statement to its end, and gives its rows. `sql` must hold no text of a caller's.
    fn run(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> impl Future<Output = Result<Vec<Vec<Cell>>, Error>> + Send;
}

macro_rules! parameters {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Parameter::from($value)),*] };
}
pub(crate) use parameters;

macro_rules! parameter_from {
    ($($type:ty => $variant:ident),+) => {$(
        impl<'a> From<$type> for Parameter<'a> {
            fn from(value: $type) -> Self {
                Self::$variant(Some(value))
            }
        }

        impl<'a> From<Option<$type>> for Parameter<'a> {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value)
            }
        }
    )+};
}
parameter_from!(i64 => Integer, &'a str => Text, &'a [u8] => Bytes);

impl Sql for AnyConnection {
    async fn run(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<Vec<Cell>>, Error> {
        let query =
            parameters.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, it| match *it {
                Parameter::Integer(value) => query.bind(value),
                Parameter::Text(value) => query.bind(value.map(str::to_owned)),
                Parameter::Bytes(value) => query.bind(value.map(<[u8]>::to_vec)),
            });
        let cells = |row: AnyRow| {
            let cell = |index| Cell {
                integer: row.try_get(index).ok().flatten(),
                text: row.try_get(index).ok().flatten(),
                bytes: row.try_get(index).ok().flatten(),
            };
            (0..row.len()).map(cell).collect()
        };
        Ok(query.fetch_all(self).timed().await?.into_iter().map(cells).collect())
    }
}

/// This blocks, so it is only for a thread of its own.
impl Sql for rusqlite::Connection {
    async fn run(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<Vec<Cell>>, Error> {
        let mut statement = self.prepare_cached(sql)?;
        // SQLite takes `$2` for a name, and numbers the names in the order in which they appear.
        for index in 1..=statement.parameter_count() {
            let number =
                statement.parameter_name(index).and_then(|it| it[1..].parse::<usize>().ok());
            let parameter = number.and_then(|number| parameters.get(number.checked_sub(1)?));
            statement.raw_bind_parameter(index, parameter.ok_or(rusqlite::Error::InvalidQuery)?)?;
        }
        let count = statement.column_count();
        let rows = statement.raw_query().mapped(|row| {
            let cell = |index| Cell {
                integer: row.get(index).ok(),
                text: row.get(index).ok(),
                bytes: row.get(index).ok(),
            };
            Ok((0..count).map(cell).collect())
        });
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

impl ToSql for Parameter<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        let value = match *self {
            Self::Integer(value) => value.map(ValueRef::Integer),
            Self::Text(value) => value.map(ValueRef::from),
            Self::Bytes(value) => value.map(ValueRef::Blob),
        };
        Ok(ToSqlOutput::Borrowed(value.unwrap_or(ValueRef::Null)))
    }
}

/// The first column of the first row.
pub fn first(rows: Vec<Vec<Cell>>) -> Cell {
    rows.into_iter().flatten().next().unwrap_or_default()
}
