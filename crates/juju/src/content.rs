//! What an upload sends. It is read as it goes, so a large charm is never in memory whole.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha384};
use tokio::task::spawn_blocking;

type Chunks = BoxStream<'static, io::Result<Bytes>>;

#[derive(Clone)]
pub struct Content {
    pub(super) size: u64,
    open: Arc<dyn Fn() -> Chunks + Send + Sync>,
}

impl Content {
    /// `open` gives the same `size` bytes from their start, each time that it is called.
    pub fn new(size: u64, open: impl Fn() -> Chunks + Send + Sync + 'static) -> Self {
        Self { size, open: Arc::new(open) }
    }

    pub(super) fn chunks(&self) -> Chunks {
        (self.open)()
    }

    pub(super) async fn sha384(&self) -> io::Result<String> {
        let add = |hash: Sha384, chunk: Bytes| async {
            Ok(spawn_blocking(|| hash.chain_update(chunk)).await?)
        };
        Ok(hex::encode(self.chunks().try_fold(Sha384::new(), add).await?.finalize()))
    }
}

impl From<Bytes> for Content {
    fn from(bytes: Bytes) -> Self {
        Self::new(bytes.len() as u64, move || stream::iter([Ok(bytes.clone())]).boxed())
    }
}
