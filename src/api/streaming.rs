//! The one path by which every operation is started and followed.
//!
//! A stream that follows a failed operation to its end closes with that operation's error status.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, future};
use prost::Message;
use sha2::{Digest, Sha256};
use tonic::{Response, Status};

use super::fields::{limit, non_empty};
use super::{Api, status};
use crate::caller;
use crate::engine::{Limits, Submission, Watched, Watcher};
use crate::failure::Failure;
use crate::proto::{OPERATION_ID_HEADER, OperationEvent, OperationOptions};
use crate::workflows::Listed;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);
const MAX_REQUEST_ID_BYTES: usize = 128;
/// Larger requests are digested off the async threads.
const SMALL_REQUEST_BYTES: usize = 256 << 10;

pub type Events = BoxStream<'static, Result<OperationEvent, Status>>;

impl Api {
    /// Starts an operation and follows it. `message` is the request without its `options`, which do
    /// not count when a retry is compared with the original. `convert` validates the message.
    pub(super) async fn start<W: Listed, M: Message + 'static>(
        &self,
        options: Option<OperationOptions>,
        message: M,
        convert: impl FnOnce(M) -> Result<W::Request, Failure>,
    ) -> Result<Response<Events>, Status> {
        let options = options.unwrap_or_default();
        if options.request_id.len() > MAX_REQUEST_ID_BYTES {
            let problem = format!("it is longer than {MAX_REQUEST_ID_BYTES} bytes");
            return Err(Failure::invalid_field("options.request_id", problem).into());
        }
        let limits = Limits {
            timeout: limit("options.timeout", options.timeout)?.unwrap_or(DEFAULT_TIMEOUT),
            progress_timeout: limit("options.progress_timeout", options.progress_timeout)?,
        };
        let (request_digest, message) = digest(message).await?;
        let request_id = non_empty(options.request_id);
        let caller = caller::current()?.name.clone();
        let submission =
            Submission { caller, request_id, request_digest, limits, is_delegated: false };

        let events =
            stream(self.engine.submit::<W, _>(&self.context, submission, convert(message)?).await?);
        Ok(if options.detach { events.map(|events| events.take(1).boxed()) } else { events })
    }
}

pub(super) fn stream(watcher: Watcher) -> Response<Events> {
    let id = watcher.operation_id().to_owned();
    let header = id.parse().ok();
    let events = watcher.events().filter_map(move |item| {
        future::ready(match item {
            Ok(Watched::Event(event)) => Some(Ok(*event)),
            Ok(Watched::Ended(error)) => error.map(|error| Err(status::of_operation(&id, error))),
            Err(failure) => Some(Err(failure.into())),
        })
    });
    let mut response = Response::new(events.boxed());
    if let Some(header) = header {
        response.metadata_mut().insert(OPERATION_ID_HEADER, header);
    }
    response
}

async fn digest<M: Message + 'static>(message: M) -> Result<(Vec<u8>, M), Failure> {
    let small = message.encoded_len() <= SMALL_REQUEST_BYTES;
    let work = move || (Sha256::digest(message.encode_to_vec()).to_vec(), message);
    Ok(if small { work() } else { tokio::task::spawn_blocking(work).await? })
}
