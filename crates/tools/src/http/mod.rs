//! An HTTP(S) client that goes only where it is allowed to, redirects included.
//!
//! No error holds a credential, a query, or any of a response's body.

mod exchange;
mod origin;
mod proxy;
pub mod registry;
pub mod rest;

use std::time::Duration;

use formats::blob::Blob;
use formats::location::{self, Location};
use http::StatusCode;
use http::header::LOCATION;

pub use self::origin::{Credentials, Origin};

const MAX_REDIRECTS: usize = 10;
const REDIRECTS: [StatusCode; 5] = [
    StatusCode::MOVED_PERMANENTLY,
    StatusCode::FOUND,
    StatusCode::SEE_OTHER,
    StatusCode::TEMPORARY_REDIRECT,
    StatusCode::PERMANENT_REDIRECT,
];

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest wait for a response's head, or for more of its body.
    pub silence: Duration,
    /// The timeout for a whole download, including its redirects.
    pub whole: Duration,
    pub max_bytes: u64,
}

#[derive(Debug)]
pub struct Error {
    /// The URL that failed, which after a redirect is not the one requested.
    pub at: Box<Location>,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it is outside every allowed location")]
    NotAllowed,
    #[error("{0}")]
    Unreachable(String),
    #[error("nothing came for {0:?}")]
    Silent(Duration),
    #[error("it took longer than {0:?}")]
    TooSlow(Duration),
    #[error("its certificate cannot be trusted ({0})")]
    Untrusted(String),
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("it is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("it redirects to a URL that is refused: {0}")]
    BadRedirect(#[from] location::Error),
    #[error("it redirects more than {MAX_REDIRECTS} times")]
    TooManyRedirects,
    #[error("{0}")]
    Unusable(String),
    #[error(transparent)]
    Unkept(std::io::Error),
}

/// Each request goes to the first of `sites` that contains its URL, with that one's credentials
/// and CA alone. Where there is none, no connection is made.
pub async fn download(sites: &[Origin], url: &Location, limits: Limits) -> Result<Blob, Error> {
    let mut at = url.clone();
    let outcome = tokio::time::timeout(limits.whole, follow(sites, &mut at, limits)).await;
    let outcome = outcome.unwrap_or(Err(Fault::TooSlow(limits.whole)));
    outcome.map_err(|fault| Error { at: at.into(), fault })
}

/// How a site answers for its root. No redirect is followed, and no body is read.
pub async fn probe(site: &Origin, limits: Limits) -> Result<StatusCode, Fault> {
    Ok(exchange::get(site, &site.root, limits.silence).await?.response.status())
}

async fn follow(sites: &[Origin], at: &mut Location, limits: Limits) -> Result<Blob, Fault> {
    for _ in 0..=MAX_REDIRECTS {
        let site = sites.iter().find(|site| site.root.contains(at)).ok_or(Fault::NotAllowed)?;
        let reply = exchange::get(site, at, limits.silence).await?;
        let next = reply.response.headers().get(LOCATION);
        match (reply.response.status(), next) {
            (StatusCode::OK, _) => return reply.blob(limits.max_bytes).await,
            (status, Some(next)) if REDIRECTS.contains(&status) => {
                *at = at.redirected(&String::from_utf8_lossy(next.as_bytes()))?;
            }
            (status, _) => return Err(Fault::Status(status)),
        }
    }
    Err(Fault::TooManyRedirects)
}
