//! Uploading a local charm, which goes over HTTP and not over the websocket.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use secrecy::ExposeSecret;
use serde::de::IgnoredAny;

use super::dial::TlsStream;
use super::wire::Envelope;
use super::{Error, Model, Refusal};

const METHOD: &str = "the charm upload";
const CHARM_URL_HEADER: &str = "juju-curl";
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MAX_REPLY_BYTES: usize = 1 << 20;

impl Model {
    /// Gives the charm's URL, whose revision the controller picks. `sha256` is the zip's digest.
    pub async fn upload_charm(
        &self,
        name: &str,
        sha256: &str,
        zip: Bytes,
    ) -> Result<String, Error> {
        let access = &self.link.access;
        let (endpoint, stream) =
            access.dialer.connect(|endpoint, stream| async { Ok((endpoint, stream)) }).await?;
        let credentials = format!("{}:{}", access.user_tag(), access.password.expose_secret());
        let request = Request::put(format!("/model-{}/charms/{name}-{sha256:.7}", self.uuid))
            .header(HOST, endpoint)
            .header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(credentials)))
            .header(CONTENT_TYPE, "application/zip")
            .header(CHARM_URL_HEADER, format!("local:{name}-0"))
            .body(Full::new(zip))
            .map_err(|error| Error::Malformed { method: METHOD, cause: error.to_string() })?;

        let no_answer = |cause| Error::NoAnswer { method: METHOD, cause };
        let response = tokio::time::timeout(UPLOAD_TIMEOUT, exchange(stream, request))
            .await
            .map_err(|_| no_answer(format!("none came in {UPLOAD_TIMEOUT:?}")))?
            .map_err(|error| no_answer(error.to_string()))?;

        let url = response.headers().get(CHARM_URL_HEADER).and_then(|url| url.to_str().ok());
        match (response.status(), url) {
            (StatusCode::OK, Some(url)) => Ok(url.to_owned()),
            (StatusCode::OK, None) => {
                Err(Error::Malformed { method: METHOD, cause: "it names no charm".to_owned() })
            }
            (
                status @ (StatusCode::BAD_GATEWAY
                | StatusCode::SERVICE_UNAVAILABLE
                | StatusCode::GATEWAY_TIMEOUT),
                _,
            ) => Err(no_answer(status.to_string())),
            (status, _) => {
                let envelope = serde_json::from_slice::<Envelope<IgnoredAny>>(response.body());
                let refusal = envelope.ok().and_then(|envelope| envelope.open().err());
                Err(refusal
                    .unwrap_or_else(|| Refusal { message: status.to_string(), code: String::new() })
                    .of(METHOD))
            }
        }
    }
}

async fn exchange(
    stream: TlsStream,
    request: Request<Full<Bytes>>,
) -> Result<Response<Bytes>, Box<dyn std::error::Error + Send + Sync>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let _connection = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(connection));
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes();
    Ok(Response::from_parts(head, body))
}
