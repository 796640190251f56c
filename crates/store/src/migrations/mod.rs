//! The store's formats. Add a file for each change: a released one is checksummed in users'
//! databases, comments included, and must never be edited.

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyPool, AssertSqlSafe, SqlSafeStr};

use super::OpenError;
use super::database::Dialect;

const FORMATS: &[(&str, &str)] =
    &[("initial", include_str!("0001_initial.sql")), ("feed", include_str!("0002_feed.sql"))];

pub async fn apply(dialect: Dialect, pool: &AnyPool) -> Result<(), OpenError> {
    let migrations = (1..).zip(FORMATS).map(|(version, &(name, sql))| {
        Migration::new(
            version,
            name.into(),
            MigrationType::Simple,
            AssertSqlSafe(dialect.schema(sql)).into_sql_str(),
            false,
        )
    });
    Migrator::with_migrations(migrations.collect()).run(pool).await.map_err(|error| match error {
        MigrateError::VersionMissing(version) => OpenError::TooNew(version),
        other => OpenError::Migrate(other),
    })
}
