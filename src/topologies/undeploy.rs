//! Removes adaptors' shares, to undeploy, update or undo a topology.

use super::adaptors::Run;
use super::record::{State, Topology};
use super::{Topologies, adaptors, record};
use crate::engine::{Operation, Update};
use crate::failure::Failure;
use crate::redaction::Redactor;

impl Topologies {
    pub async fn undeploy(
        &self,
        operation: &Operation,
        name: &str,
        skip_wait: bool,
    ) -> Result<(), Failure> {
        let Some(found) = self.find(name).await? else { return Ok(()) };
        let secrets = Redactor::among(&found.secrets);
        let run = Run { subject: self.subject(&found, &secrets), operation, skip_wait };
        let mut topology = Topology {
            state: State::Undeploying,
            changed_by: operation.id().to_owned(),
            ..found.clone()
        };
        if let Err(failure) = self.remove_shares(&run, &mut topology, |_| true).await {
            topology.fail(&failure);
            operation.commit(topology.update()?).await;
            return Err(failure
                .noting(format!("That part of {name} stays, with its state; undeploy it again")));
        }
        operation.commit(Update::new().delete(record::key(name))).await;
        Ok(())
    }

    /// Removes shares in the reverse order of deployment. If one fails, it stays on record and the
    /// others are still removed.
    pub(super) async fn remove_shares(
        &self,
        run: &Run<'_>,
        topology: &mut Topology,
        goes: impl Fn(&str) -> bool,
    ) -> Result<(), Failure> {
        let (shares, mut failures) = (topology.shares.clone(), Vec::new());
        for (adaptor, share) in self.translator.pair(&shares).into_iter().rev() {
            let name = adaptor.name();
            if !goes(name) {
                continue;
            }
            topology.set(name, share.parts.clone(), State::Undeploying);
            run.operation
                .commit(topology.update()?.headline(format!("undeploying through {name}")))
                .await;
            let update = match adaptor.undeploy(run, &share.parts).await {
                Ok(()) => {
                    topology.shares.remove(name);
                    topology.update()?.delete(adaptors::state_key(&topology.name, name))
                }
                Err(failure) => {
                    let (parts, message) = (share.parts.clone(), failure.message.clone());
                    topology.shares.insert(
                        name.to_owned(),
                        record::Share { parts, state: State::Failed, message },
                    );
                    failures.push(failure);
                    topology.update()?
                }
            };
            run.operation.commit(update).await;
        }
        failures.into_iter().reduce(Failure::noting).map_or(Ok(()), Err)
    }

    /// Lets an interrupted adaptor store the progress that it had made.
    pub async fn settle(&self, operation: &Operation, name: &str) {
        let Ok(Some(topology)) = self.find(name).await else { return };
        let secrets = Redactor::among(&topology.secrets);
        let run = Run { subject: self.subject(&topology, &secrets), operation, skip_wait: true };
        for (adaptor, share) in self.translator.pair(&topology.shares) {
            if matches!(share.state, State::Deploying | State::Undeploying)
                && let Err(failure) = adaptor.settle(&run).await
            {
                operation.commit(Update::new().warn(failure.message)).await;
            }
        }
    }

    /// Marks the topology as failed, but only if this operation was the last to change it.
    pub async fn mark_failed(
        &self,
        operation: &Operation,
        name: &str,
        failure: &Failure,
    ) -> Result<(), Failure> {
        if let Some(mut topology) =
            self.find(name).await?.filter(|stored| stored.changed_by == operation.id())
        {
            topology.fail(failure);
            operation.commit(topology.update()?).await;
        }
        Ok(())
    }
}
