//! Uploads of resources.

use http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use jiff::Timestamp;
use serde_json::json;
use sha2::{Digest, Sha384};

use super::request::{self, header};
use super::routes::{Response, respond_json};
use crate::controller::Controller;
use crate::error::{Error, Result};
use crate::facades::describe_resource;
use crate::model::{Resource, Upload};
use crate::users::DISCHARGE_REQUIRED;

/// `target` is the application and the resource's name.
pub async fn resource(
    controller: &Controller,
    model_uuid: &str,
    target: (&str, &str),
    request: Request<Incoming>,
) -> Response {
    let (head, mut body) = request.into_parts();
    let stored = store(controller, model_uuid, target, &head, &mut body).await;
    request::discard(body).await;
    match stored {
        Ok(resource) => {
            respond_json(StatusCode::OK, json!({"resource": describe_resource(&resource)}))
        }
        Err(error) => respond_json(status_of(&error), json!({"error": error})),
    }
}

async fn store(
    controller: &Controller,
    model_uuid: &str,
    target: (&str, &str),
    head: &Parts,
    body: &mut Incoming,
) -> Result<Resource> {
    let (model, user) = request::authorised_model(controller, model_uuid, head)?;
    let content_type = header(head, CONTENT_TYPE.as_str());
    if content_type != "application/octet-stream" {
        return Err(Error::new(format!("unsupported content type {content_type:?}")));
    } else if !head.headers.contains_key(CONTENT_LENGTH) {
        return Err(Error::new("invalid size"));
    }
    let disposition = header(head, CONTENT_DISPOSITION.as_str());
    let filename = disposition.split(';').find_map(|part| part.trim().strip_prefix("filename="));
    let filename =
        filename.ok_or_else(|| Error::new("missing filename in resource upload request"))?;
    let claimed = hex::decode(header(head, "content-sha384")).unwrap_or_default();

    let content = request::read_body(body).await?;
    let hashing = tokio::task::spawn_blocking(move || {
        let sha384 = Sha384::digest(&content).to_vec();
        Upload { content, sha384, time: Timestamp::now(), user }
    });
    let upload = hashing.await.map_err(|error| Error::new(error.to_string()))?;
    if upload.sha384 != claimed {
        return Err(Error::new("invalid fingerprint"));
    }
    let pending_id = request::query(head, "pendingid").find(|id| !id.is_empty());
    let filename = filename.trim_matches('"');
    model.update(|state| state.upload_resource(target, pending_id.as_deref(), filename, upload))
}

fn status_of(error: &Error) -> StatusCode {
    match error.code.as_str() {
        "unauthorized access" | "no credentials provided" | DISCHARGE_REQUIRED => {
            StatusCode::UNAUTHORIZED
        }
        code if code.ends_with("not found") => StatusCode::NOT_FOUND,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
