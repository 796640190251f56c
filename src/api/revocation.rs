//! Ends a call when the credentials that it began with no longer give the same caller.

use std::future::pending;
use std::sync::Arc;

use futures::future::{BoxFuture, OptionFuture};
use futures::stream;
use http::{HeaderMap, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::sleep;
use tonic::Status;
use tonic::body::Body;

use crate::access::{Directory, Peer, Proof};
use crate::caller::Caller;

pub struct Admission {
    pub directory: watch::Receiver<Arc<Directory>>,
    pub peer: Peer,
    pub headers: HeaderMap,
    pub caller: Arc<Caller>,
    pub proof: Proof,
}

impl Admission {
    /// UNAVAILABLE makes a client attach again, under its new limits or with its new token.
    pub async fn lapse(mut self) -> Status {
        let expiry = match self.proof {
            Proof::Jwt { expires_at } => Some(Timestamp::now().duration_until(expires_at)),
            _ => None,
        };
        let expiry =
            OptionFuture::from(expiry.map(|left| sleep(left.try_into().unwrap_or_default())));
        tokio::select! {
            status = self.change() => status,
            Some(()) = expiry => Status::unavailable("the token has expired; call again with a new one"),
        }
    }

    async fn change(&mut self) -> Status {
        while self.directory.changed().await.is_ok() {
            match self.directory.borrow_and_update().identify(&self.peer, &self.headers) {
                Ok((caller, _)) if caller == self.caller => {}
                Ok(_) => {
                    return Status::unavailable(
                        "the caller's role or limits have changed; call again",
                    );
                }
                Err(revoked) => return revoked.into(),
            }
        }
        pending().await
    }
}

/// Ends the reply with the status of `lapse`, if that comes before its own end.
pub fn until(response: Response<Body>, lapse: BoxFuture<'static, Status>) -> Response<Body> {
    response.map(|body| {
        // A refusal has its status in the headers, which must then end the stream.
        if http_body::Body::is_end_stream(&body) {
            return body;
        }
        Body::new(StreamBody::new(stream::unfold(Some((body, lapse)), |state| async {
            let (mut body, mut lapse) = state?;
            tokio::select! {
                biased;
                status = &mut lapse => {
                    let mut trailers = HeaderMap::new();
                    Some((status.add_header(&mut trailers).map(|()| Frame::trailers(trailers)), None))
                }
                frame = body.frame() => Some((frame?, Some((body, lapse)))),
            }
        })))
    })
}
