//! Following the registrations that other replicas make and remove.

use std::collections::BTreeMap;

use super::Controllers;
use super::known::Known;
use super::record::{self, REGISTRATIONS, Registration};
use crate::failure::Failure;

impl Controllers {
    /// A controller whose registration is as it was keeps its connections.
    pub async fn reload(&self) -> Result<(), Failure> {
        if self.differences().await?.is_empty() {
            return Ok(());
        }
        // Read again in turn, since this replica's own registration may have been half done.
        let _turn = self.registering.lock().await;
        for (name, registration) in self.differences().await? {
            let timing = self.timing;
            // The system's roots are read from disk.
            let open = move || registration.map(|it| Known::registered(it, timing));
            let known = tokio::task::spawn_blocking(open).await?;
            if let Some(known) = &known {
                self.recall_endpoints(known).await?;
            }
            self.set(&name, known.map(Into::into));
        }
        Ok(())
    }

    /// What the store has, for each name where that is not what is known here.
    async fn differences(&self) -> Result<BTreeMap<String, Option<Registration>>, Failure> {
        let mut stored = BTreeMap::new();
        for payload in self.store.records(REGISTRATIONS, "", u32::MAX).await? {
            let registration: Registration = record::decode(&payload)?;
            stored.insert(registration.details.name.clone(), Some(registration));
        }
        for (name, known) in self.known.read().iter() {
            let Some(here) = &known.registration else { continue };
            let is_same = |it: &Registration| {
                (&it.details, it.is_default) == (&here.details, here.is_default)
            };
            if stored.entry(name.clone()).or_default().as_ref().is_some_and(is_same) {
                stored.remove(name);
            }
        }
        Ok(stored)
    }
}
