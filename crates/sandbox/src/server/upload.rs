//! Uploads of local charms.

use bytes::Bytes;
use formats::names;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::request::{self, header};
use super::routes::{Response, respond_json};
use crate::Series;
use crate::controller::Controller;
use crate::error::{Error, Result};
use crate::model::LocalCharm;
use crate::users::DISCHARGE_REQUIRED;

const CHARM_URL: &str = "juju-curl";

#[derive(Clone, Copy)]
pub enum Form<'a> {
    Post,
    /// `object` is the charm's name, a hyphen, and the start of the archive's SHA-256.
    Put {
        object: &'a str,
    },
}

/// What the request's line and headers say about the charm.
#[derive(Default)]
struct Claim {
    name: Option<String>,
    /// What comes before the name in the URL, such as `jammy/`.
    prefix: String,
    revision: u32,
    digest_prefix: String,
}

pub async fn charm(
    controller: &Controller,
    model_uuid: &str,
    form: Form<'_>,
    request: Request<Incoming>,
) -> Response {
    let (head, mut body) = request.into_parts();
    let stored = store(controller, model_uuid, form, &head, &mut body).await;
    request::discard(body).await;
    match (stored, form) {
        (Ok(url), Form::Post) => respond_json(StatusCode::OK, json!({"charm-url": url})),
        (Ok(url), Form::Put { .. }) => {
            let mut response = respond_json(StatusCode::OK, json!({"charm-url": url}));
            if let Ok(url) = url.try_into() {
                response.headers_mut().insert(CHARM_URL, url);
            }
            response
        }
        (Err(error), _) => refuse(error.context("cannot upload charm")),
    }
}

async fn store(
    controller: &Controller,
    model_uuid: &str,
    form: Form<'_>,
    head: &Parts,
    body: &mut Incoming,
) -> Result<String> {
    let (model, _) = request::authorised_model(controller, model_uuid, head)?;
    let content_type = header(head, CONTENT_TYPE.as_str());
    if content_type != "application/zip" {
        return Err(Error::new(format!(
            "expected Content-Type: application/zip, got: {content_type}"
        )));
    }
    let claim = match form {
        Form::Post => Claim::from_query(head.uri.query().unwrap_or_default())?,
        Form::Put { object } => Claim::from_object(object, head, controller.series)?,
    };
    let bytes = request::read_body(body).await?;

    let storing = tokio::task::spawn_blocking(move || {
        claim.check_digest(&bytes)?;
        let charm = LocalCharm::read(bytes, model.series)?;
        let name = claim.name.unwrap_or_else(|| charm.declared.name.clone());
        let stem = format!("local:{}{name}", claim.prefix);
        Ok(model.update(|state| state.add_charm(&stem, claim.revision, charm)))
    });
    storing.await.map_err(|error| Error::new(error.to_string()))?
}

impl Claim {
    fn from_query(query: &str) -> Result<Self> {
        let series = query.split('&').find_map(|pair| pair.strip_prefix("series="));
        let prefix = match series.unwrap_or_default() {
            "" => String::new(),
            series if series.bytes().all(|b| b.is_ascii_alphanumeric()) => format!("{series}/"),
            series => return Err(Error::not_valid(format!("series name {series:?}"))),
        };
        Ok(Self { prefix, ..Self::default() })
    }

    fn from_object(object: &str, head: &Parts, series: Series) -> Result<Self> {
        if series >= Series::V4_0 && !head.headers.contains_key(CONTENT_LENGTH) {
            return Err(Error::new("invalid Content-Length header"));
        }
        let (name, digest_prefix) = object
            .rsplit_once('-')
            .filter(|(name, _)| names::check_application(name).is_ok())
            .ok_or_else(|| Error::new(format!("{object:?} is not a valid charm object path")))?;
        if digest_prefix.len() != 7 {
            return Err(Error::new(format!("invalid sha length: {digest_prefix:?}")));
        }
        let url = header(head, CHARM_URL);
        if !url.starts_with("local:") {
            return Err(Error::new(format!("{url:?} is not a valid charm url")));
        }
        let revision = url.rsplit_once('-').and_then(|(_, revision)| revision.parse().ok());
        Ok(Self {
            name: Some(name.to_owned()),
            revision: revision.unwrap_or_default(),
            digest_prefix: digest_prefix.to_owned(),
            ..Self::default()
        })
    }

    fn check_digest(&self, archive: &Bytes) -> Result<()> {
        if hex::encode(Sha256::digest(archive)).starts_with(&self.digest_prefix) {
            return Ok(());
        }
        Err(Error::new(format!("the archive's sha256 does not start with {}", self.digest_prefix)))
    }
}

fn refuse(error: Error) -> Response {
    let (status, code) = match error.code.as_str() {
        code @ ("unauthorized access" | "no credentials provided" | DISCHARGE_REQUIRED) => {
            (StatusCode::UNAUTHORIZED, code)
        }
        code @ "model not found" => (StatusCode::NOT_FOUND, code),
        _ => (StatusCode::BAD_REQUEST, "bad request"),
    };
    respond_json(status, json!({"error": error.message, "error-code": code}))
}
