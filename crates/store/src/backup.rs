//! Copying a SQLite store while its server runs.

use std::path::Path;

use sqlx::{AnyConnection, Connection};

use super::database::sqlite_url;
use super::folder::DATABASE;
use super::{Error, OpenError};

/// Writes one consistent state to a new file, which appears only when it is whole.
pub async fn back_up(state_folder: &Path, to: &Path) -> Result<(), OpenError> {
    let io = |path: &Path| {
        let path = path.to_owned();
        move |cause| OpenError::Io { path, cause }
    };
    let database = state_folder.join(DATABASE);
    tokio::fs::metadata(&database).await.map_err(io(&database))?;
    let folder = std::path::absolute(to).map_err(io(to))?.with_file_name("");
    let copy = tempfile::NamedTempFile::new_in(folder).map_err(io(to))?;
    let vacuum = async {
        let mut connection = AnyConnection::connect(&sqlite_url(&database)).await?;
        let into = copy.path().to_string_lossy().into_owned();
        sqlx::query("VACUUM INTO $1").bind(into).execute(&mut connection).await?;
        connection.close().await
    };
    vacuum.await.map_err(Error::from)?;
    copy.as_file().sync_all().map_err(io(to))?;
    copy.persist_noclobber(to).map(drop).map_err(|failure| io(to)(failure.error))
}
