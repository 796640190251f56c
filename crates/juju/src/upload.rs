//! Uploading charms and resources, which go over HTTP and not over the websocket.

use std::time::Duration;

use bytes::Bytes;
use formats::names::Base;
use futures::TryStreamExt;
use http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http::{Request, Response, StatusCode, request};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Body, Frame};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::dial::TlsStream;
use super::facades::resources::ResourceSpec;
use super::{Content, Error, Model, Refusal};

const CHARM_UPLOAD: &str = "the charm upload";
const RESOURCE_UPLOAD: &str = "the resource upload";
const CHARM_URL_HEADER: &str = "juju-curl";
/// The error code that this client gives a bare 404 or 405.
const NO_SUCH_ROUTE: &str = "not implemented";
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MAX_REPLY_BYTES: usize = 1 << 20;

impl Model {
    /// Gives the charm's URL, whose revision the controller picks. `sha256` is the zip's digest.
    pub async fn upload_charm(
        &self,
        name: &str,
        sha256: &str,
        base: &Base,
        zip: Content,
    ) -> Result<String, Error> {
        let post = |query: String| Request::post(format!("/model/{}/charms{query}", self.uuid));
        let send = |request: request::Builder| {
            self.upload(CHARM_UPLOAD, request.header(CONTENT_TYPE, "application/zip"), zip.clone())
        };
        let response = match self.link.session().await?.series_for(base)? {
            Some(series) => send(post(format!("?series={series}"))).await?,
            None => {
                let put = Request::put(format!("/model-{}/charms/{name}-{sha256:.7}", self.uuid));
                match send(put.header(CHARM_URL_HEADER, format!("local:{name}-0"))).await {
                    // Controllers before Juju 3.4, and older JAAS, take charms only by POST.
                    Err(error) if error.is(|refusal| refusal.code == NO_SUCH_ROUTE) => {
                        send(post(String::new())).await?
                    }
                    response => response?,
                }
            }
        };

        let in_header = response.headers().get(CHARM_URL_HEADER).and_then(|url| url.to_str().ok());
        let url = in_header.or(response.body()["charm-url"].as_str()).map(str::to_owned);
        url.ok_or_else(|| Error::Malformed {
            method: CHARM_UPLOAD,
            cause: "it names no charm".to_owned(),
        })
    }

    /// Without a pending id, the upload replaces the resource of an existing application.
    pub(super) async fn upload_resource(
        &self,
        application: &str,
        resource: &ResourceSpec,
        pending_id: Option<&str>,
        content: Content,
    ) -> Result<(), Error> {
        let sha384 =
            content.sha384().await.map_err(|error| Error::Unreachable(error.to_string()))?;
        // Juju checks that a file's extension is the declared one, and ignores the rest.
        let filename = escape(if resource.path.is_empty() { "image" } else { &resource.path });
        let query = pending_id.map(|id| format!("?pendingid={}", escape(id))).unwrap_or_default();
        let (uuid, name) = (&self.uuid, escape(&resource.name));
        let request = Request::put(format!(
            "/model/{uuid}/applications/{application}/resources/{name}{query}"
        ))
        .header(CONTENT_TYPE, "application/octet-stream")
        .header(CONTENT_DISPOSITION, format!("form-data; filename=\"{filename}\""))
        .header("content-sha384", sha384);
        self.upload(RESOURCE_UPLOAD, request, content).await.map(drop)
    }

    async fn upload(
        &self,
        method: &'static str,
        request: request::Builder,
        content: Content,
    ) -> Result<Response<Value>, Error> {
        let call = telemetry::juju_call("HTTP", "Upload");
        let response = self.send_upload(method, request, content).await;
        call.end(response.as_ref().err().map(Error::word));
        response
    }

    async fn send_upload(
        &self,
        method: &'static str,
        request: request::Builder,
        content: Content,
    ) -> Result<Response<Value>, Error> {
        let access = self.link.host().await?;
        let (endpoint, stream) =
            access.dialer.connect(|endpoint, stream| async { Ok((endpoint, stream)) }).await?;
        let mut request = request
            .header(HOST, endpoint)
            .header(CONTENT_LENGTH, content.size)
            .body(StreamBody::new(content.chunks().map_ok(Frame::data)))
            .map_err(|error| Error::Malformed { method, cause: error.to_string() })?;
        request.headers_mut().extend(access.headers().await?);

        let no_answer = |cause| Error::NoAnswer { method, cause };
        let response = tokio::time::timeout(UPLOAD_TIMEOUT, exchange(stream, request))
            .await
            .map_err(|_| no_answer(format!("none came in {UPLOAD_TIMEOUT:?}")))?
            .map_err(|error| no_answer(error.to_string()))?
            .map(|body| serde_json::from_slice(&body).unwrap_or_default());
        match response.status() {
            StatusCode::OK => Ok(response),
            status @ (StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT) => Err(no_answer(status.to_string())),
            _ => Err(refusal_in(&response).of(method)),
        }
    }
}

/// A charm's error is text with a code beside it, and a resource's is an object.
fn refusal_in(response: &Response<Value>) -> Refusal {
    let (body, error) = (response.body(), &response.body()["error"]);
    let message = error.as_str().or(error["message"].as_str());
    let code = body["error-code"].as_str().or(error["code"].as_str());
    let code = match response.status() {
        StatusCode::METHOD_NOT_ALLOWED => Some(NO_SUCH_ROUTE),
        StatusCode::NOT_FOUND => code.or(Some(NO_SUCH_ROUTE)),
        _ => code,
    };
    Refusal {
        message: message.map_or_else(|| response.status().to_string(), str::to_owned),
        code: code.unwrap_or_default().to_owned(),
    }
}

/// Percent-encodes untrusted text, so that it cannot change the structure of a URL or a header.
pub(super) fn escape(text: &str) -> String {
    const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, UNSAFE).to_string()
}

async fn exchange(
    stream: TlsStream,
    request: Request<impl Body<Data = Bytes, Error = std::io::Error> + Send + 'static>,
) -> Result<Response<Bytes>, Box<dyn std::error::Error + Send + Sync>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let _connection = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(connection));
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes();
    Ok(Response::from_parts(head, body))
}
