//! The adaptor for Policy Keeper, which runs one policy and does not record its owner. A stop
//! request ends any running policy, so it is sent only when the ledger shows that the policy is
//! this application's.

use http::Method;
use tonic::async_trait;
use tosca::{Findings, Input, Part, policy_keeper};

use super::ownership::{Ledger, Ownership};
pub use super::peer::Settings;
use super::peer::{Error, Kind, Peer};
use super::{Adaptor, Run, configured};
use crate::engine::Update;
use crate::failure::Failure;

const NAME: &str = "policy_keeper";
const POLICY: &str = "policy";
const DOUBT: &str = "An earlier call to Policy Keeper had no clear answer, so this application's \
                     policy may be running. It is not stopped, as what runs may be another's; if \
                     it is this one, send POST /policy/stop to Policy Keeper";

pub struct PolicyKeeper(pub Option<Settings>);

#[async_trait]
impl Adaptor for PolicyKeeper {
    fn name(&self) -> &'static str {
        NAME
    }

    fn translate(&self, input: Input<'_>, findings: &mut Findings) -> Option<Part> {
        policy_keeper::translate(input, findings)
    }

    fn is_needed(&self, part: &Part) -> bool {
        policy_of(part).is_some()
    }

    fn permit(&self, part: &Part) -> Result<(), Failure> {
        policy_of(part).map_or(Ok(()), |_| configured(NAME, &self.0).map(drop))
    }

    async fn update(&self, run: &Run<'_>, before: &[Part], part: &Part) -> Result<(), Failure> {
        let Some(policy) = policy_of(part) else { return self.undeploy(run, before).await };
        let mut ledger = Ledger::read(&run.subject, NAME).await?;
        self.stop(run, &mut ledger).await?;

        run.operation.commit(Update::new().headline("starting the scaling policy")).await;
        let body = ("application/x-yaml", policy.clone());
        let start = order(self.peer(run)?, "/policy/start", Some(body));
        let outcome = ledger.change(run, POLICY, Some(Ownership::Ours), start).await;
        outcome.map_err(|Error { kind, failure }| match (kind, ledger.hold(POLICY)) {
            (Kind::Refused, Some(_)) => failure.noting(DOUBT),
            (Kind::Refused, None) => failure.noting("It holds one policy; one that runs is left"),
            _ => failure,
        })
    }

    async fn undeploy(&self, run: &Run<'_>, _before: &[Part]) -> Result<(), Failure> {
        let mut ledger = Ledger::read(&run.subject, NAME).await?;
        if ledger.hold(POLICY) == Some(Ownership::InDoubt) {
            run.operation.commit(Update::new().warn(DOUBT)).await;
            ledger.record(run, POLICY, None).await;
        }
        self.stop(run, &mut ledger).await
    }
}

impl PolicyKeeper {
    fn peer<'a>(&'a self, run: &Run<'a>) -> Result<Peer<'a>, Failure> {
        Ok(configured(NAME, &self.0)?.peer("Policy Keeper", &run.subject))
    }

    async fn stop(&self, run: &Run<'_>, ledger: &mut Ledger) -> Result<(), Failure> {
        if ledger.hold(POLICY) == Some(Ownership::Ours) {
            run.operation.commit(Update::new().headline("stopping the scaling policy")).await;
            let stop = order(self.peer(run)?, "/policy/stop", None);
            ledger.change(run, POLICY, None, stop).await?;
        }
        Ok(())
    }
}

/// The policy to send. A template without scaling policies has a file too, which is never sent.
fn policy_of(part: &Part) -> Option<&String> {
    part.files.get(policy_keeper::FILE).filter(|_| !part.claims.is_empty())
}

async fn order(
    peer: Peer<'_>,
    path: &str,
    body: Option<(&'static str, String)>,
) -> Result<(), Error> {
    peer.call(Method::POST, path, body).await?.confirms("response", "OK")
}
