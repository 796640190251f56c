//! The bearer token, as it is given or from a file that may be replaced.

use std::fs;
use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::Duration;

use tonic::metadata::AsciiMetadataValue;

use crate::artifacts::blocking;
use crate::error::{Error, Result};

/// A call may not block on the file, so it is read beside the calls.
const READ_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Token(Arc<RwLock<AsciiMetadataValue>>);

impl Token {
    pub fn fixed(token: &str) -> Result<Self> {
        Ok(Self(Arc::new(RwLock::new(bearer(token)?))))
    }

    pub async fn in_file(path: String) -> Result<Self> {
        let header = Arc::new(RwLock::new(read(path.clone()).await?));
        tokio::spawn(keep_current(Arc::downgrade(&header), path));
        Ok(Self(header))
    }

    pub fn header(&self) -> AsciiMetadataValue {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Ends with the last client. While the file cannot be read, its last token stands.
async fn keep_current(header: Weak<RwLock<AsciiMetadataValue>>, path: String) {
    while header.strong_count() > 0 {
        tokio::time::sleep(READ_INTERVAL).await;
        if let (Ok(current), Some(header)) = (read(path.clone()).await, header.upgrade()) {
            *header.write().unwrap_or_else(PoisonError::into_inner) = current;
        }
    }
}

async fn read(path: String) -> Result<AsciiMetadataValue> {
    blocking(move || {
        let text = fs::read_to_string(&path).map_err(|cause| {
            Error::invalid(format!("cannot read {path}, which CHARMLINE_TOKEN_FILE names: {cause}"))
        })?;
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(Error::invalid(format!(
                "{path} is empty; put the token in it, or unset CHARMLINE_TOKEN_FILE"
            ))),
            token => bearer(token),
        }
    })
    .await?
}

fn bearer(token: &str) -> Result<AsciiMetadataValue> {
    let mut value = AsciiMetadataValue::try_from(format!("Bearer {token}")).map_err(|_| {
        Error::invalid("the token has a control character; look for a line ending after it")
    })?;
    value.set_sensitive(true);
    Ok(value)
}
