//! Authenticates a request by its bearer token or JWT, mesh identity or client certificate.
//!
//! Only the first of these that is present is tried. With no callers configured, every request is
//! accepted as the local admin.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use formats::listing;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use jiff::Timestamp;

use super::config::{Credential, TokenDigest};
use super::issuer::Issuer;
use super::mesh::Mesh;
use super::{Config, Peer};
use crate::caller::Caller;
use crate::failure::{Failure, Reason};

pub struct Directory {
    /// The configured callers. If there are none, authentication is off.
    callers: Vec<(Credential, Arc<Caller>)>,
    mesh: Option<Mesh>,
    pub(super) issuers: Vec<Issuer>,
}

/// How a caller was authenticated.
#[derive(Clone, Copy)]
pub enum Proof {
    None,
    Token,
    Jwt { expires_at: Timestamp },

    Mesh,
    Certificate,
}

impl Directory {
    /// This blocks while it reads token files.
    pub(super) fn new(
        Config { callers: entries, mesh, issuers: written }: Config,
    ) -> anyhow::Result<Self> {
        ensure!(
            mesh.as_ref().is_none_or(Mesh::trusts_anyone),
            "access.mesh.trusted_peers is empty; list the addresses that the proxy connects from"
        );
        let mut issuers: Vec<Issuer> = Vec::new();
        for entry in written {
            let place = format!("access.issuers: {:?}", entry.name);
            ensure!(issuers.iter().all(|other| other.name != entry.name), "{place} is there twice");
            issuers.push(entry.resolve().context(place)?);
        }
        let mut callers: Vec<(Credential, Arc<Caller>)> = Vec::new();
        for entry in entries {
            let place = format!("access.callers: {:?}", entry.name);
            if let Some(name) = &entry.issuer {
                ensure!(
                    issuers.iter().any(|it| it.name == *name),
                    "{place}: access.issuers has no {name:?}"
                );
            }
            let (credential, caller) = entry.resolve().context(place.clone())?;
            if let Some((_, twin)) = callers.iter().find(|(other, _)| *other == credential) {
                bail!("{place} has the same token or identity as {:?}", twin.name);
            }
            callers.push((credential, caller.into()));
        }
        Ok(Self { callers, mesh, issuers })
    }

    pub(super) fn is_open(&self) -> bool {
        self.callers.is_empty()
    }

    /// A caller may be listed several times, as while its token is rotated.
    pub fn has_many_callers(&self) -> bool {
        self.callers.windows(2).any(|pair| pair[0].1.name != pair[1].1.name)
    }

    /// Tries only the first kind of credential that the request has. Falling back after a bad one
    /// would authenticate a stranger behind a proxy as the proxy itself.
    pub fn identify(
        &self,
        peer: &Peer,
        headers: &HeaderMap,
    ) -> Result<(Arc<Caller>, Proof), Failure> {
        let found = if self.callers.is_empty() {
            Ok((Caller::local().into(), Proof::None))
        } else if let Some(header) = headers.get(AUTHORIZATION) {
            self.by_token(header.to_str().unwrap_or_default())
        } else if let Some(names) =
            self.mesh.as_ref().and_then(|mesh| mesh.identities(peer, headers))
        {
            names.and_then(|names| self.by_identity(&names)).map(|caller| (caller, Proof::Mesh))
        } else if let Some(names) = &peer.identities {
            self.by_identity(names).map(|caller| (caller, Proof::Certificate))
        } else {
            Err("the call has no credentials; send a bearer token or a client certificate".into())
        };
        found.map_err(|problem| Reason::Unauthenticated.because(problem))
    }

    fn by_token(&self, header: &str) -> Result<(Arc<Caller>, Proof), String> {
        let bearer = header.split_once(' ').filter(|parts| parts.0.eq_ignore_ascii_case("bearer"));
        let (_, token) = bearer.ok_or("write the authorization header as `Bearer TOKEN`")?;
        let token = token.trim();
        if let Some(caller) = self.find(&Credential::Token(TokenDigest::of(token))) {
            return Ok((caller, Proof::Token));
        }
        let Some(named) = Issuer::named_in(token).filter(|_| !self.issuers.is_empty()) else {
            return Err("no caller has this token; see the server's access.callers".to_owned());
        };
        let mut verdict =
            Err("the token's issuer is not among the server's access.issuers".to_owned());
        for issuer in self.issuers.iter().filter(|issuer| issuer.is(&named)) {
            verdict = verdict.or_else(|_| self.by_jwt(issuer, token));
        }
        verdict
    }

    fn by_jwt(&self, issuer: &Issuer, token: &str) -> Result<(Arc<Caller>, Proof), String> {
        let (subject, expires_at) = issuer.verify(token)?;
        let unknown = format!("no caller has the subject {subject:?}; add it to access.callers");
        let caller = self.find(&Credential::Subject { issuer: issuer.name.clone(), subject });
        Ok((caller.ok_or(unknown)?, Proof::Jwt { expires_at }))
    }

    fn by_identity(&self, names: &[String]) -> Result<Arc<Caller>, String> {
        names.iter().find_map(|name| self.find(&Credential::Identity(name.clone()))).ok_or_else(
            || {
                format!(
                    "no caller has this identity ({}); add it to access.callers",
                    listing(names)
                )
            },
        )
    }

    fn find(&self, credential: &Credential) -> Option<Arc<Caller>> {
        self.callers.iter().find(|(known, _)| known == credential).map(|(_, caller)| caller.clone())
    }
}

impl Proof {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Token => "token",
            Self::Jwt { .. } => "jwt",
            Self::Mesh => "mesh",
            Self::Certificate => "certificate",
        }
    }
}
