//! Keeps a large reply out of memory while its caller is not reading.
//!
//! HTTP/2 would take a whole message at once, and hold it for as long as the caller likes. So a
//! large one is handed over in pieces, and what a stalled caller has yet to read moves to a scratch
//! file. If there is no room for that, the stream is cut, and the caller can attach again.

use std::time::Duration;

use bytes::Bytes;
use formats::blob::Blob;
use futures::{FutureExt, StreamExt, stream};
use http::Response;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::body::Body;

use crate::inventory::artifacts::blocking;

const LARGE_BYTES: usize = 1 << 20;
const PIECE_BYTES: usize = 128 << 10;
/// A caller counts as stalled once a message has taken this long.
const PATIENCE: Duration = Duration::from_secs(1);
/// The scratch space for all stalled callers, counted in pieces.
static ROOM: Semaphore = Semaphore::const_new((4 << 30) / PIECE_BYTES);

type Next = Result<Frame<Bytes>, Status>;

pub fn guard(response: Response<Body>) -> Response<Body> {
    response.map(|body| {
        // A refusal has its status in the headers, which must then end the stream.
        if http_body::Body::is_end_stream(&body) {
            return body;
        }
        let frames = stream::unfold(Some(body), |body| async {
            let mut body = body?;
            let frame = body.frame().await?;
            if large_data(&frame).is_none() {
                return Some((stream::iter([frame]).left_stream(), Some(body)));
            }
            // A task takes over, as nothing polls the reply of a stalled caller.
            let (sender, receiver) = mpsc::channel(1);
            tokio::spawn(relay(frame, body, sender));
            Some((ReceiverStream::new(receiver).right_stream(), None))
        });
        Body::new(StreamBody::new(frames.flatten()))
    })
}

fn large_data(frame: &Next) -> Option<&Bytes> {
    frame.as_ref().ok()?.data_ref().filter(|data| data.len() > LARGE_BYTES)
}

/// Passes on `frame` and the rest of the body, until either ends or the caller hangs up.
async fn relay(mut frame: Next, body: Body, caller: mpsc::Sender<Next>) -> Option<()> {
    let mut body = Some(body);
    loop {
        // The encoder shares the message's memory, so it is dropped as soon as it has ended.
        let following = body.as_mut().and_then(|body| body.frame().now_or_never());
        if matches!(&following, Some(None))
            || matches!(&following, Some(Some(Ok(it))) if it.is_trailers())
        {
            body = None;
        }
        match large_data(&frame).cloned() {
            Some(data) => {
                drop(frame);
                send_in_pieces(data, &caller).await?;
            }
            None => caller.send(frame).await.ok()?,
        }
        frame = match following {
            Some(following) => following?,
            None => tokio::select! {
                next = body.as_mut()?.frame() => next?,
                () = caller.closed() => return None,
            },
        };
    }
}

async fn send_in_pieces(mut data: Bytes, caller: &mpsc::Sender<Next>) -> Option<()> {
    let promptly = async {
        while !data.is_empty() {
            let turn = caller.reserve().await.ok()?;
            // A slice would keep the whole message in memory.
            let piece = Bytes::copy_from_slice(&data.split_to(PIECE_BYTES.min(data.len())));
            turn.send(Ok(Frame::data(piece)));
        }
        Some(())
    };
    if let Ok(sent) = timeout(PATIENCE, promptly).await {
        return sent;
    }
    if let Err(cause) = send_from_scratch(data, caller).await {
        tracing::warn!(%cause, "cutting off a caller who does not read");
        caller.send(Err(Status::unavailable("the reply was read too slowly"))).await.ok();
        return None;
    }
    (!caller.is_closed()).then_some(())
}

async fn send_from_scratch(data: Bytes, caller: &mpsc::Sender<Next>) -> anyhow::Result<()> {
    let _room = ROOM.try_acquire_many(u32::try_from(data.len().div_ceil(PIECE_BYTES))?)?;
    let rest = blocking(move || Blob::copy_of(&*data)).await?;
    for start in (0..rest.size()).step_by(PIECE_BYTES) {
        let Ok(turn) = caller.reserve().await else { break };
        let rest = rest.clone();
        turn.send(Ok(Frame::data(blocking(move || rest.slice(start, PIECE_BYTES as u64)).await?)));
    }
    Ok(())
}
