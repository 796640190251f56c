//! Each instance's readiness as it was last seen. A change of it goes into the feed.

use formats::shorten;
use jiff::Timestamp;
use prost::Message;
use serde::{Deserialize, Serialize};
use store::{Notice, Record, RecordKey};

use super::{Instances, Stored};
use crate::failure::Failure;
use crate::proto;
use crate::proto::watch_feed_response::Body;
use crate::proto::{InstanceState, KnownReadiness, WatchFeedResponse};

const SUMMARY_BYTES: usize = 500;

#[derive(Serialize, Deserialize)]
struct Known {
    /// Tells the instance from an earlier one of its name.
    installed_by: String,
    is_ready: bool,
    since: Timestamp,
    outstanding: String,
}

pub(super) fn key(instance: &impl Stored) -> RecordKey {
    let RecordKey { collection, name } = instance.key();
    RecordKey { collection: collection.replacen("instances", "readiness", 1), name }
}

impl Known {
    fn of(instance: &impl Stored, payload: Option<&[u8]>) -> Result<Option<Self>, Failure> {
        let known =
            payload.map(|payload| Record::decode::<Self>("readiness", payload)).transpose()?;
        Ok(known.filter(|known| known.installed_by == instance.installed_by()))
    }

    fn view(self) -> KnownReadiness {
        let since = Some(proto::timestamp(self.since));
        KnownReadiness { ready: self.is_ready, since, outstanding_summary: self.outstanding }
    }
}

impl Instances {
    /// Why the instance cannot count as ready, whatever its workloads say.
    pub async fn busy_reason(&self, instance: &impl Stored) -> Result<Option<String>, Failure> {
        let view = instance.view();
        let activity = match view.state() {
            InstanceState::Installing => "installed",
            InstanceState::Updating => "updated",
            InstanceState::Uninstalling => "uninstalled",
            _ => return Ok(None),
        };
        let id = &view.operation_id;
        Ok(Some(match self.store.operation(id).await? {
            Some(row) if row.ended_at.is_none() => format!("being {activity} by operation {id}"),
            _ => format!(
                "operation {id} ended before the instance was {activity}; ask for that again"
            ),
        }))
    }

    pub(super) async fn known_readiness(
        &self,
        instance: &impl Stored,
    ) -> Result<Option<KnownReadiness>, Failure> {
        let stored = self.store.record(&key(instance)).await?;
        Ok(Known::of(instance, stored.as_deref())?.map(Known::view))
    }

    /// Takes what a look that began at `seen_at` found lacking. If it cannot be stored, the next
    /// look finds the same change.
    pub async fn note_readiness(
        &self,
        instance: &impl Stored,
        outstanding: &[String],
        seen_at: Timestamp,
    ) {
        let seen = Known {
            installed_by: instance.installed_by().to_owned(),
            is_ready: outstanding.is_empty(),
            since: seen_at,
            outstanding: shorten(&outstanding.join("; "), SUMMARY_BYTES),
        };
        if let Err(failure) = self.announce_change(instance, seen).await {
            tracing::warn!(
                instance = instance.key().name,
                "cannot store an instance's readiness: {}",
                failure.message
            );
        }
    }

    async fn announce_change<I: Stored>(&self, instance: &I, seen: Known) -> Result<(), Failure> {
        let stored = self.store.record(&key(instance)).await?;
        let known = Known::of(instance, stored.as_deref())?;
        if known.is_some_and(|known| known.is_ready == seen.is_ready || known.since > seen.since) {
            return Ok(());
        }
        let current = self.read::<I>(&instance.key()).await?;
        let Some(current) = current.filter(|it| it.installed_by() == seen.installed_by) else {
            return Ok(());
        };
        let record = Record::json(key(instance), &seen)?;
        let view = proto::Instance { readiness: Some(seen.view()), ..current.view() };
        let event = WatchFeedResponse { body: Some(Body::Readiness(view)), ..Default::default() };
        let scope = serde_json::to_string(&current.scopes()).unwrap_or_default();
        let notice = Notice { caller: String::new(), scope, payload: event.encode_to_vec() };
        Ok(self.store.announce(&record, stored.as_deref(), &notice).await?)
    }
}
