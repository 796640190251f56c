//! Clearing a controller's namespace out of its cluster, as steps of an operation.

use std::time::Duration;

use kubernetes::{Footprint, Presence};
use tokio::time::sleep;

use crate::engine::{Operation, Update};
use crate::failure::Failure;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct NamespaceCleanup<'a> {
    pub operation: &'a Operation,
    pub footprint: Footprint<'a>,
}

impl NamespaceCleanup<'_> {
    pub async fn presence(&self) -> Result<Presence, Failure> {
        Ok(self.operation.retry_read(|| self.footprint.presence()).await?)
    }

    /// Asks for the deletion of what belongs to the controller with this UUID.
    pub async fn delete(&self, uuid: &str) -> Result<(), Failure> {
        let Self { operation, footprint } = self;
        Ok(operation.retry_write(|| footprint.delete(uuid)).await?)
    }

    /// Waits until the namespace is either gone or there to stay.
    pub async fn settled(&self) -> Result<Presence, Failure> {
        loop {
            match self.presence().await? {
                Presence::Terminating => {}
                settled => return Ok(settled),
            }
            let namespace = Footprint::namespace_of(self.footprint.controller);
            let headline = format!("waiting for namespace {namespace} to be deleted");
            self.operation.commit(Update::new().headline(headline)).await;
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// The command with which an administrator clears a controller away.
pub fn removal_command(controller: &str) -> String {
    let namespace = Footprint::namespace_of(controller);
    format!("`kubectl delete namespace,clusterrolebinding {namespace}`")
}
