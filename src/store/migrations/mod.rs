//! The store's formats. Add a file for each change: a released one is checksummed in users'
//! databases, comments included, and must never be edited.

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{SqlStr, SqlitePool};

use super::OpenError;

const FORMATS: &[(&str, &str)] = &[("initial", include_str!("0001_initial.sql"))];

pub async fn apply(pool: &SqlitePool) -> Result<(), OpenError> {
    let migrations = (1..).zip(FORMATS).map(|(version, &(name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    });
    Migrator::with_migrations(migrations.collect()).run(pool).await.map_err(|error| match error {
        MigrateError::VersionMissing(version) => OpenError::TooNew(version),
        other => OpenError::Migrate(other),
    })
}
