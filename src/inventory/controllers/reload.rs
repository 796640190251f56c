//! Following the registrations that other replicas make and remove.

use std::collections::BTreeMap;

use super::record::{REGISTRATIONS, Registration};
use super::{Controllers, record};
use crate::failure::Failure;

impl Controllers {
    /// Reloads the registrations. A controller whose registration is unchanged keeps its
    /// connections.
    pub async fn reload(&self) -> Result<(), Failure> {
        if self.differences().await?.is_empty() {
            return Ok(());
        }
        // Read again under the lock, since this replica may have been halfway through a
        // registration.
        let _turn = self.registering.lock().await;
        for (name, registration) in self.differences().await? {
            let known = match registration {
                Some(registration) => Some(self.open(registration).await?),
                None => None,
            };
            if let Some(known) = &known {
                self.recall_endpoints(known).await?;
            }
            self.set(&name, known);
        }
        Ok(())
    }

    /// The stored registrations that differ from those in memory. `None` marks a removed one.
    async fn differences(&self) -> Result<BTreeMap<String, Option<Registration>>, Failure> {
        let mut stored = BTreeMap::new();
        for payload in self.store.records(REGISTRATIONS, "", u32::MAX).await? {
            let registration: Registration = record::decode(&payload)?;
            stored.insert(registration.details.name.clone(), Some(registration));
        }
        for (name, known) in self.known.read().iter() {
            let Some(here) = &known.registration else { continue };
            let is_same = |other: &Registration| {
                (&other.details, other.is_default) == (&here.details, here.is_default)
            };
            if stored.entry(name.clone()).or_default().as_ref().is_some_and(is_same) {
                stored.remove(name);
            }
        }
        Ok(stored)
    }
}
