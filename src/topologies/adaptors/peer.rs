//! Calling one of MiCADO's REST services, which send most of their errors as HTTP 200.

use std::num::NonZeroU32;
use std::time::Duration;

use formats::location::Location;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tools::http::rest::{Answer, Call, Unanswered};

use super::Subject;
use crate::failure::{Failure, Reason};
use crate::redaction::Redactor;

const DEFAULT_LIMIT: Duration = Duration::from_secs(60);
const QUOTED_CHARACTERS: usize = 300;

/// A service's URL and timeout.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub url: Location,
    /// The timeout for each call.
    pub timeout_seconds: Option<NonZeroU32>,
}

#[derive(Clone, Copy)]
pub struct Peer<'a> {
    pub title: &'static str,
    pub url: &'a Location,
    pub limit: Duration,
    /// Redacts the service's error messages. If this is `None`, they are not quoted at all.
    pub secrets: Option<&'a Redactor>,
}

pub struct Error {
    pub kind: Kind,
    pub failure: Failure,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unsent,
    /// The service declined, and did nothing.
    Refused,
    /// The service answered with a server error or an unexpected body.
    Failed,
    /// No answer came, so the service may or may not have acted.
    Lost,
}

/// A response whose status and body have not been checked yet.
pub struct Reply<'a> {
    pub answer: Answer,
    peer: Peer<'a>,
    request: String,
}

impl Settings {
    pub fn peer<'a>(&'a self, title: &'static str, subject: &Subject<'a>) -> Peer<'a> {
        Peer::new(title, &self.url, self.timeout_seconds, subject)
    }
}

impl<'a> Peer<'a> {
    pub fn new(
        title: &'static str,
        url: &'a Location,
        timeout_seconds: Option<NonZeroU32>,
        subject: &Subject<'a>,
    ) -> Self {
        let limit = timeout_seconds.map_or(DEFAULT_LIMIT, seconds);
        Self { title, url, limit, secrets: Some(subject.secrets) }
    }

    /// `path` begins with a slash, and holds only names that were checked.
    pub async fn call(
        self,
        method: Method,
        path: &str,
        body: Option<(&'static str, String)>,
    ) -> Result<Reply<'a>, Error> {
        let request = format!("{method} {path}");
        let url = Location::parse(&format!("{}{path}", self.url.to_string().trim_end_matches('/')))
            .map_err(|error| self.error(Kind::Unsent, format!("has no {path}: {error}")))?;
        let (kind, fault) = match (Call { method, url: &url, body, limit: self.limit }).send().await
        {
            Ok(answer) => return Ok(Reply { answer, peer: self, request }),
            Err(Unanswered::Unsent(fault)) => (Kind::Unsent, fault),
            Err(Unanswered::Lost(fault)) => (Kind::Lost, fault),
        };
        Err(self.error(kind, format!("did not answer {request}: {fault}")))
    }

    fn error(self, kind: Kind, problem: String) -> Error {
        let message = format!("{} at {} {problem}", self.title, self.url);
        Error { kind, failure: Reason::AdaptorFailed.because(message) }
    }
}

impl Reply<'_> {
    /// Succeeds if the response has the `expected` status, and no error in its body.
    pub fn judge(&self, expected: StatusCode) -> Result<(), Error> {
        let body: Value = serde_json::from_slice(&self.answer.body).unwrap_or_default();
        let code = match body["status_code"].as_u64() {
            Some(code) if code >= 300 => code,
            _ if self.answer.status == expected => return Ok(()),
            _ => self.answer.status.as_u16().into(),
        };
        let mut problem = format!("answered {} with status {code}", self.request);
        if let Some(secrets) = self.peer.secrets {
            let said = ["reason", "message"].into_iter().filter_map(|key| body[key].as_str());
            for text in said.filter(|text| !text.is_empty()) {
                problem.push_str(": ");
                problem.extend(secrets.scrub(text).chars().take(QUOTED_CHARACTERS));
            }
        }
        let kind = if (300..500).contains(&code) { Kind::Refused } else { Kind::Failed };
        Err(self.peer.error(kind, problem))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.judge(StatusCode::OK)?;
        serde_json::from_slice(&self.answer.body).map_err(|_| self.unexpected())
    }

    /// Succeeds if the JSON body has `value` under `key`, as in `{"response": "OK"}`.
    pub fn confirms(&self, key: &str, value: &str) -> Result<(), Error> {
        if self.json::<Value>()?[key] == value { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> Error {
        let problem = format!("gave an unexpected answer to {}; check its `url`", self.request);
        self.peer.error(Kind::Failed, problem)
    }
}

impl Error {
    pub fn had_no_effect(&self) -> bool {
        matches!(self.kind, Kind::Unsent | Kind::Refused)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.failure
    }
}

pub fn seconds(count: NonZeroU32) -> Duration {
    Duration::from_secs(count.get().into())
}
