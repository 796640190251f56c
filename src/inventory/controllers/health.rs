//! Checking controllers, and storing the endpoints that they report.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::MissedTickBehavior;

use super::known::{ControllerEntry, check_login};
use super::record::{ENDPOINTS, Endpoints};
use super::{Controllers, record};
use crate::failure::Failure;
use crate::proto;

impl Controllers {
    /// Checks a controller by logging in to it now.
    pub async fn check(&self, name: &str) -> Result<proto::Controller, Failure> {
        let known = self.find(name, "name")?;
        self.examine(&known).await?;
        self.describe(&known.name)
    }

    /// Checks every controller now and at each interval. A slow controller delays no other.
    pub async fn monitor(&self, interval: Duration) {
        let mut rounds = tokio::time::interval(interval);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut checks, mut being_checked) = (FuturesUnordered::new(), HashSet::new());
        loop {
            tokio::select! {
                _ = rounds.tick() => {
                    let all = self.known.read().clone().into_values();
                    for known in all.filter(|known| being_checked.insert(known.name.clone())) {
                        checks.push(async move {
                            // `examine` records the outcome as the controller's health, so the
                            // error can be dropped.
                            self.examine(&known).await.ok();
                            known
                        });
                    }
                }
                Some(known) = checks.next() => {
                    being_checked.remove(&known.name);
                }
            }
        }
    }

    /// Whether each controller passed its latest check, if it has had one.
    pub fn health(&self) -> watch::Receiver<BTreeMap<String, Option<bool>>> {
        self.health.subscribe()
    }

    pub fn publish_health(&self) {
        self.health.send_modify(|health| {
            let known = self.known.read();
            *health =
                known.iter().map(|(name, entry)| (name.clone(), entry.is_healthy())).collect();
        });
    }

    /// Gives a new handle the endpoints that were stored for it.
    pub(super) async fn recall_endpoints(&self, known: &ControllerEntry) -> Result<(), Failure> {
        if let Ok(handle) = known.handle() {
            handle.recall_endpoints(self.stored_endpoints(known).await?);
        }
        Ok(())
    }

    async fn examine(&self, known: &ControllerEntry) -> Result<(), Failure> {
        let check = async { check_login(&*known.handle()?).await }.await;
        // Store the endpoints first, so that whoever sees the check can count on them being stored.
        let stored = self.store_endpoints(known).await;
        known.note(&check);
        self.publish_health();
        check.and(stored)
    }

    async fn store_endpoints(&self, known: &ControllerEntry) -> Result<(), Failure> {
        let learned = known.handle()?.learned_endpoints();
        if learned != self.stored_endpoints(known).await? {
            let endpoints = Endpoints { configured: known.endpoints.clone(), learned };
            self.store.put_record(&record::encode(ENDPOINTS, &known.name, &endpoints)?).await?;
        }
        Ok(())
    }

    async fn stored_endpoints(&self, known: &ControllerEntry) -> Result<Vec<String>, Failure> {
        let payload = self.store.record(&record::key(ENDPOINTS, &known.name)).await?;
        let stored = payload.map(|payload| record::decode::<Endpoints>(&payload)).transpose()?;
        let current = stored.filter(|stored| stored.configured == known.endpoints);
        Ok(current.map(|stored| stored.learned).unwrap_or_default())
    }
}
