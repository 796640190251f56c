//! Gives heartbeats and orderly shutdown to streams that belong to no operation, such as a model's
//! log.

use futures::{Stream, StreamExt};
use tokio::time::timeout;

use super::Engine;
use crate::failure::{Failure, Reason};

impl Engine {
    /// Passes on `source` up to its first error, with a `None` whenever a heartbeat is due. It ends
    /// with an error at shutdown, which would otherwise wait for it.
    pub fn relay<T, S>(
        &self,
        source: S,
    ) -> impl Stream<Item = Result<Option<T>, Failure>> + use<T, S>
    where
        S: Stream<Item = Result<T, Failure>>,
    {
        let interval = self.settings.heartbeat_interval;
        let state = (Box::pin(source), self.shutdown.clone());
        futures::stream::try_unfold(state, move |(mut source, shutdown)| async move {
            let item = match shutdown.run_until_cancelled(timeout(interval, source.next())).await {
                Some(Ok(Some(item))) => Some(item?),
                Some(Ok(None)) => return Ok(None),
                Some(Err(_quiet)) => None,
                None => {
                    let message = "the server is shutting down; call again when it is back";
                    return Err(Reason::ShuttingDown.because(message));
                }
            };
            Ok(Some((item, (source, shutdown))))
        })
    }
}
