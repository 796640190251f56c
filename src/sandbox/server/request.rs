//! Reading the parts of an HTTP request.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::request::Parts;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;

use crate::sandbox::controller::Controller;
use crate::sandbox::error::{Error, Result};
use crate::sandbox::model::Model;

const MAX_BODY_BYTES: usize = 500 << 20;

pub fn authorised_model(controller: &Controller, uuid: &str, head: &Parts) -> Result<Arc<Model>> {
    let (user_tag, password) = basic_credentials(head).unwrap_or_default();
    let client_id = user_tag.strip_prefix("user-").unwrap_or(&user_tag);
    (controller.authenticate_client(client_id, &password))
        .or_else(|_| controller.authenticate(&user_tag, &password))?;
    controller.model(uuid)
}

pub fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Each value that the URL's query has for `key`.
pub fn query<'a>(head: &'a Parts, key: &'a str) -> impl Iterator<Item = String> {
    let pairs = head.uri.query().unwrap_or_default().split('&');
    pairs.filter_map(move |pair| pair.strip_prefix(key)?.strip_prefix('=')).map(unescape)
}

pub async fn read_body(body: &mut Incoming) -> Result<Bytes> {
    let received = Limited::new(body, MAX_BODY_BYTES).collect().await;
    Ok(received.map_err(|error| Error::new(error.to_string()))?.to_bytes())
}

/// Reads the rest of a refused body, since a client that is still writing would miss the answer.
pub async fn discard(body: Incoming) {
    let mut body = Limited::new(body, MAX_BODY_BYTES);
    while let Some(Ok(_)) = body.frame().await {}
}

fn basic_credentials(head: &Parts) -> Option<(String, String)> {
    let encoded = header(head, AUTHORIZATION.as_str()).strip_prefix("Basic ")?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    decoded.split_once(':').map(|(tag, password)| (tag.to_owned(), password.to_owned()))
}

fn unescape(text: &str) -> String {
    let text = text.replace('+', " ");
    let mut pieces = text.split('%').map(str::as_bytes);
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.len().min(2));
        bytes.extend(hex::decode(digits).unwrap_or_default());
        bytes.extend(rest);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
