//! What anybody within an operation's scopes may know of it: who, what, when and how it ended.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use prost::Message;
use store::{Notice, OperationRow};

use super::Engine;
use super::delegation::parent_of;
use crate::caller::Scope;
use crate::proto;
use crate::proto::operation_event::Body;
use crate::proto::{OperationEvent, OperationState, WatchFeedResponse, Word, watch_feed_response};

impl Engine {
    pub(super) async fn outline(
        &self,
        row: &OperationRow,
        error_reason: Option<&str>,
    ) -> proto::Operation {
        let (scopes, parent_id) = (Scope::parse_all(&row.scope), parent_of(&row.caller));
        let caller = match parent_id {
            Some(id) => self.store.operation(id).await.ok().flatten().map(|parent| parent.caller),
            None => Some(row.caller.clone()),
        };
        let took = row.ended_at.unwrap_or_else(Timestamp::now).duration_since(row.created_at);
        proto::Operation {
            id: row.id.clone(),
            kind: row.kind.clone(),
            target: row.target.clone(),
            state: OperationState::from_word(&row.state).unwrap_or_default().into(),
            dry_run: is_dry_run(row),
            caller: caller.unwrap_or_default(),
            parent_id: parent_id.unwrap_or_default().to_owned(),
            controller: sole(&scopes, Scope::controller),
            instance: sole(&scopes, Scope::instance),
            model: sole(&scopes, Scope::model),
            create_time: Some(proto::timestamp(row.created_at)),
            deadline: Some(proto::timestamp(row.deadline)),
            end_time: row.ended_at.map(proto::timestamp),
            duration: Duration::try_from(took).unwrap_or_default().try_into().ok(),
            error_reason: error_reason.unwrap_or_default().to_owned(),
            ..proto::Operation::default()
        }
    }

    /// Tells the feed that the operation has started, or with `ended_at` that it has ended.
    pub(super) async fn notice(&self, row: &OperationRow, error_reason: Option<&str>) -> Notice {
        let outline = self.outline(row, error_reason).await;
        let body = match row.ended_at {
            None => watch_feed_response::Body::Started(outline),
            Some(_) => watch_feed_response::Body::Ended(outline),
        };
        let payload = WatchFeedResponse { body: Some(body), ..Default::default() }.encode_to_vec();
        Notice { caller: row.caller.clone(), scope: row.scope.clone(), payload }
    }
}

pub(super) fn is_dry_run(row: &OperationRow) -> bool {
    let first = OperationEvent::decode(&*row.first_event).unwrap_or_default();
    matches!(first.body, Some(Body::Started(started)) if started.dry_run)
}

fn sole(scopes: &[Scope], name_of: fn(&Scope) -> Option<&str>) -> String {
    let names = BTreeSet::from_iter(scopes.iter().filter_map(name_of));
    names.first().filter(|_| names.len() == 1).map(|&name| name.to_owned()).unwrap_or_default()
}
