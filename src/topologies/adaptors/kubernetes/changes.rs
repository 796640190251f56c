//! Applies the wanted objects, prunes those that are no longer wanted, and waits for both.
//!
//! Each step is idempotent, so none is journalled. An object is changed or deleted only if it has
//! this topology's owner label.

use std::time::Duration;

use kubernetes::Filter;
use tokio::time::sleep;
use tosca::kubernetes::{Manifest, is_firewall_ingress};

use super::Settings;
use super::remote::{Placed, Remote, not_served};
use crate::engine::Update;
use crate::failure::Failure;
use crate::readiness::{ObjectTarget, Site, Until, wait_for_objects};
use crate::topologies::adaptors::Run;

/// Discovery lists a kind a moment after its definition is established.
const DISCOVERY_PAUSE: Duration = Duration::from_millis(250);
const DISCOVERY_TRIES: usize = 40;

struct Changes<'a> {
    run: &'a Run<'a>,
    remote: Remote<'a>,
}

pub async fn converge(
    run: &Run<'_>,
    settings: &Settings,
    before: &[Manifest],
    wanted: &[Manifest],
) -> Result<(), Failure> {
    let changes = Changes { run, remote: Remote::open(&run.subject, Some(run.operation)).await? };
    let (mut applied, mut targets) = (Vec::new(), Vec::new());
    for manifest in wanted {
        let placed = changes.place(manifest, &applied).await?;
        // Check the scope again, since the preflight check skips kinds that are not served yet.
        settings.permit_scope(
            manifest,
            &placed.collection,
            changes.remote.cluster.default_namespace(),
        )?;
        changes.apply(&placed).await?;
        if becomes_ready(manifest) {
            targets.push(changes.target(&placed, Until::Ready));
        }
        applied.push(placed);
    }
    for deleted in changes.prune(before, &applied).await? {
        targets.push(changes.target(&deleted, Until::Deleted));
    }
    if run.skip_wait { Ok(()) } else { changes.wait(&targets).await }
}

impl Changes<'_> {
    async fn place<'m>(
        &self,
        manifest: &'m Manifest,
        applied: &[Placed<'_>],
    ) -> Result<Placed<'m>, Failure> {
        let mut placed = self.remote.place(manifest).await?;
        let definition = applied.iter().find(|earlier| earlier.manifest.defines(manifest));
        if let Some(definition) = definition.filter(|_| placed.is_none()) {
            self.wait(&[self.target(definition, Until::Ready)]).await?;
            for _ in 0..DISCOVERY_TRIES {
                placed = self.remote.place(manifest).await?;
                if placed.is_some() {
                    break;
                }
                sleep(DISCOVERY_PAUSE).await;
            }
        }
        placed.ok_or_else(|| not_served(manifest))
    }

    async fn apply(&self, placed: &Placed<'_>) -> Result<(), Failure> {
        let manifest = placed.manifest;
        let mut live = self.remote.claim(placed).await?;
        // Wait for a terminating object to go, since a change applied to it would be lost.
        if live.take_if(|object| !object["metadata"]["deletionTimestamp"].is_null()).is_some() {
            self.wait(&[self.target(placed, Until::Deleted)]).await?;
        }
        self.announce(format!("applying {manifest}")).await;
        let answer = self.remote.apply(placed, live.is_some(), false).await;
        answer.map(drop).map_err(|error| self.remote.explain(manifest, error))
    }

    /// Deletes only objects that an earlier template named and that still have this
    /// topology's label.
    async fn prune<'m>(
        &self,
        before: &'m [Manifest],
        kept: &[Placed<'_>],
    ) -> Result<Vec<Placed<'m>>, Failure> {
        let mut deleted: Vec<Placed<'m>> = Vec::new();
        for manifest in before.iter().rev() {
            let Some(placed) = self.remote.locate(manifest).await? else { continue };
            if manifest.is("", "Node")
                || kept.iter().any(|other| other.is_same_object(&placed))
                || deleted.iter().any(|other| other.is_same_object(&placed))
            {
                continue;
            }
            if let Some(object) = self.remote.own(&placed).await? {
                self.announce(format!("deleting {manifest}")).await;
                let answer = self.remote.delete(&placed, &object).await;
                answer.map_err(|error| {
                    Failure::from(error).within(&format!("cannot delete {manifest}: "))
                })?;
                deleted.push(placed);
            }
        }
        Ok(deleted)
    }

    fn target(&self, Placed { manifest, collection }: &Placed<'_>, until: Until) -> ObjectTarget {
        ObjectTarget {
            cluster: self.run.subject.cluster.to_owned(),
            kinds: vec![collection.kind.spelling()],
            namespace: collection.namespace.clone(),
            filter: Filter::Name(manifest.name().to_owned()),
            until,
            wait_while_failed: false,
            wait_while_suspended: false,
            is_confined: false,
        }
    }

    async fn wait(&self, targets: &[ObjectTarget]) -> Result<(), Failure> {
        let site = Site {
            is_confined: self.run.subject.is_confined,
            cluster: self.remote.cluster.clone(),
            rules: self.run.subject.clusters.health_rules.clone(),
            redactor: self.run.subject.secrets.clone().into(),
        };
        wait_for_objects(self.run.operation, &site, targets).await
    }

    async fn announce(&self, headline: String) {
        self.run.operation.commit(Update::new().headline(headline)).await;
        self.run.operation.note_activity();
    }
}

/// Whether to wait for the object. The wait skips objects that the template suspends or pauses,
/// and the firewall's Ingress, which never gets an address.
fn becomes_ready(manifest: &Manifest) -> bool {
    let spec = &manifest.body["spec"];
    spec["suspend"] != true && spec["paused"] != true && !is_firewall_ingress(manifest)
}
