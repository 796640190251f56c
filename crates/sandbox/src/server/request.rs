//! Reading the parts of an HTTP request.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::header::{AUTHORIZATION, COOKIE};
use http::request::Parts;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde_json::Value;

use crate::controller::Controller;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::users::ADMIN;

const MAX_BODY_BYTES: usize = 500 << 20;

/// Returns the model and the user's name. A request that has macaroons still names
/// its user, with no password.
pub fn authorised_model(
    controller: &Controller,
    uuid: &str,
    head: &Parts,
) -> Result<(Arc<Model>, String)> {
    let (user_tag, password) = basic_credentials(head).unwrap_or_default();
    let client_id = user_tag.strip_prefix("user-").unwrap_or(&user_tag);
    let user = match controller.authenticate_client(client_id, &password) {
        Ok(()) => ADMIN.to_owned(),
        Err(_) => controller.authenticate(&user_tag, &password, &macaroons(head))?,
    };
    let model = controller.model(uuid)?;
    if model.is_open_to(&user) { Ok((model, user)) } else { Err(Error::permission_denied()) }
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

/// Reads macaroons from `macaroon-...` cookies and `Macaroons` headers. Each is JSON in base64.
fn macaroons(head: &Parts) -> Vec<Value> {
    let all = |name| head.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    let cookies = all(COOKIE.as_str()).flat_map(|line| line.split(';'));
    let cookies = cookies
        .filter_map(|cookie| Some(cookie.trim().strip_prefix("macaroon-")?.split_once('=')?.1));
    let decode = |text| serde_json::from_slice(&BASE64_STANDARD.decode(text).ok()?).ok();
    cookies.chain(all("macaroons")).filter_map(decode).collect()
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
