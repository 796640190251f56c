//! One call to a REST service. No redirect is followed, and the caller judges the answer.

use std::time::Duration;

use bytes::Bytes;
use formats::location::Location;
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use tokio::time::{Instant, timeout_at};

use super::{Fault, Origin, exchange};

const MAX_BYTES: u64 = 4 << 20;

pub struct Call<'a> {
    pub method: Method,
    pub url: &'a Location,
    /// The media type and the body.
    pub body: Option<(&'static str, String)>,
    /// The timeout for the whole call, from connecting to the answer's last byte.
    pub limit: Duration,
}

/// An answer has no `Debug`, since its body may be a secret.
pub struct Answer {
    pub status: StatusCode,
    pub body: Bytes,
}

#[derive(Debug)]
pub enum Unanswered {
    /// The service has seen nothing of the call.
    Unsent(Fault),
    /// The service may have acted on the call.
    Lost(Fault),
}

impl Call<'_> {
    pub async fn send(self) -> Result<Answer, Unanswered> {
        let Self { method, url, body, limit } = self;
        let (site, deadline) = (Origin::public(url.origin()), Instant::now() + limit);
        let mut head = exchange::head(method, url);
        if let Some((media_type, _)) = &body {
            head = head.header(CONTENT_TYPE, *media_type);
        }
        let body = body.map(|(_, text)| Bytes::from(text)).unwrap_or_default();

        let stream = timeout_at(deadline, exchange::connect(&site, url)).await;
        let stream = stream.unwrap_or(Err(Fault::TooSlow(limit))).map_err(Unanswered::Unsent)?;
        let answer = timeout_at(deadline, async {
            let reply = exchange::send(stream, head, body, limit).await?;
            let status = reply.response.status();
            Ok(Answer { status, body: reply.body(MAX_BYTES).await? })
        });
        answer.await.unwrap_or(Err(Fault::TooSlow(limit))).map_err(Unanswered::Lost)
    }
}
