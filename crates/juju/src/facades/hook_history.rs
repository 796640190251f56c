//! The states that a unit and its agent have had, from Juju's status history.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::units::tag_of;
use super::watching::CLIENT;
use crate::status::Detail;
use crate::wire::{Bulk, Method, or_default};
use crate::{Error, Model};

const STATUS_HISTORY: Method = CLIENT.method("StatusHistory");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Recorded {
    history: History,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct History {
    #[serde(deserialize_with = "or_default")]
    statuses: Vec<PastState>,
}

#[derive(Deserialize)]
pub struct PastState {
    #[serde(flatten)]
    pub state: Detail,
    /// `workload`, or `juju-unit` for the agent.
    #[serde(default)]
    pub kind: String,
}

impl Model {
    /// The agent's states from just before `since`, oldest first.
    ///
    /// Juju 4 gives whole seconds, and reads the states from the log of the controller machine that
    /// answers. So the newest state may be delayed, and with several controller machines any state
    /// may be missing.
    pub async fn agent_history(&self, unit: &str, since: Timestamp) -> Result<Vec<Detail>, Error> {
        let from = since.checked_sub(SignedDuration::from_secs(2)).unwrap_or(since);
        let states = self.history(unit, "juju-unit", json!({"date": from})).await?;
        Ok(states.into_iter().map(|past| past.state).collect())
    }

    /// The last states of a unit's workload and agent together, oldest first.
    pub async fn unit_history(&self, unit: &str, count: u32) -> Result<Vec<PastState>, Error> {
        self.history(unit, "unit", json!({"size": count})).await
    }

    async fn history(
        &self,
        unit: &str,
        kind: &str,
        filter: Value,
    ) -> Result<Vec<PastState>, Error> {
        // Juju 4 takes one request in a call.
        let request = json!({"historyKind": kind, "tag": tag_of(unit), "filter": filter});
        let reply: Bulk<Recorded> =
            self.link.read(STATUS_HISTORY, &json!({"requests": [request]})).await?;
        let mut states = reply.only(STATUS_HISTORY)?.history.statuses;
        states.sort_by_key(|past| past.state.since);
        Ok(states)
    }
}
