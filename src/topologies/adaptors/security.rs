//! The adaptor for the security service, where all applications' secrets share one namespace and a
//! write overwrites silently. The adaptor therefore refuses a name that is already in use, and
//! deletes only the secrets in its ledger.

use bytes::Bytes;
use http::{Method, StatusCode};
use serde_json::json;
use tonic::async_trait;
use tosca::{Findings, Input, Part, security};

use super::ownership::{Ledger, Ownership};
use super::peer::Peer;
pub use super::peer::Settings;
use super::{Adaptor, Run, Subject, configured};
use crate::engine::Update;
use crate::failure::{Failure, Reason};

const NAME: &str = "security";
const SECRETS: &str = "/v1.0/appsecrets";

pub struct Security(pub Option<Settings>);

#[async_trait]
impl Adaptor for Security {
    fn name(&self) -> &'static str {
        NAME
    }

    fn translate(&self, input: Input<'_>, findings: &mut Findings) -> Option<Part> {
        security::translate(input, findings)
    }

    fn permit(&self, _part: &Part) -> Result<(), Failure> {
        configured(NAME, &self.0).map(drop)
    }

    async fn check(&self, subject: &Subject<'_>, part: &Part) -> Result<(), Failure> {
        let (peer, ledger) = (self.peer(subject)?, Ledger::read(subject, NAME).await?);
        for name in part.private.keys() {
            if ledger.hold(name).is_none() && read(peer, name).await?.is_some() {
                return Err(taken(name));
            }
        }
        Ok(())
    }

    async fn update(&self, run: &Run<'_>, before: &[Part], part: &Part) -> Result<(), Failure> {
        let peer = self.peer(&run.subject)?;
        let mut ledger = settled(run, peer, &[before, std::slice::from_ref(part)].concat()).await?;
        run.operation.commit(Update::new().headline("distributing secrets")).await;
        for (name, value) in &part.private {
            let is_unchanged = !before.is_empty()
                && before.iter().all(|earlier| earlier.private.get(name) == Some(value));
            match ledger.hold(name) {
                Some(_) if is_unchanged => continue,
                None if read(peer, name).await?.is_some() => return Err(taken(name)),
                _ => {}
            }
            let body = ("application/json", json!({"name": name, "value": value}).to_string());
            let post = async {
                peer.call(Method::POST, SECRETS, Some(body)).await?.judge(StatusCode::CREATED)
            };
            let outcome = ledger.change(run, name, Some(Ownership::Ours), post).await;
            outcome.map_err(|error| error.failure.within(&format!("the secret {name}: ")))?;
        }
        remove_all_but(part, run, peer, &mut ledger).await
    }

    async fn undeploy(&self, run: &Run<'_>, before: &[Part]) -> Result<(), Failure> {
        let peer = self.peer(&run.subject)?;
        let mut ledger = settled(run, peer, before).await?;
        run.operation.commit(Update::new().headline("removing secrets")).await;
        remove_all_but(&Part::default(), run, peer, &mut ledger).await
    }
}

impl Security {
    /// The service's errors are never quoted, since they may hold any application's secrets.
    fn peer<'a>(&'a self, subject: &Subject<'a>) -> Result<Peer<'a>, Failure> {
        let peer = configured(NAME, &self.0)?.peer("the security service", subject);
        Ok(Peer { secrets: None, ..peer })
    }
}

/// Reads the ledger and resolves each secret in doubt: it is ours if its value is in `parts`.
async fn settled(run: &Run<'_>, peer: Peer<'_>, parts: &[Part]) -> Result<Ledger, Failure> {
    let mut ledger = Ledger::read(&run.subject, NAME).await?;
    for name in ledger.names() {
        if ledger.hold(&name) == Some(Ownership::InDoubt) {
            let is_ours = read(peer, &name).await?.is_some_and(|found| {
                parts.iter().filter_map(|part| part.private.get(&name)).any(|ours| found == *ours)
            });
            ledger.record(run, &name, is_ours.then_some(Ownership::Ours)).await;
        }
    }
    Ok(ledger)
}

/// One failure does not keep the other secrets from being removed.
async fn remove_all_but(
    kept: &Part,
    run: &Run<'_>,
    peer: Peer<'_>,
    ledger: &mut Ledger,
) -> Result<(), Failure> {
    let mut outcome = Ok(());
    for name in ledger.names() {
        if !kept.private.contains_key(&name) {
            let path = format!("{SECRETS}/{name}");
            let delete =
                async { peer.call(Method::DELETE, &path, None).await?.judge(StatusCode::OK) };
            outcome = outcome.and(ledger.change(run, &name, None, delete).await);
        }
    }
    Ok(outcome?)
}

async fn read(peer: Peer<'_>, name: &str) -> Result<Option<Bytes>, Failure> {
    let reply = peer.call(Method::GET, &format!("{SECRETS}/{name}"), None).await?;
    if reply.answer.status == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    reply.judge(StatusCode::OK)?;
    Ok(Some(reply.answer.body))
}

fn taken(name: &str) -> Failure {
    Reason::TopologyConflict.because(format!(
        "the secret {name} exists already, and is not this application's; give yours another name"
    ))
}
