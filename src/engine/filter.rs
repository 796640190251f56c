//! Which operations a list has.

use std::time::Duration;

use store::{OperationFilter, OperationRow};

use super::delegation::parent_of;
use crate::caller::Scope;
use crate::proto;

/// An empty text selects all.
#[derive(Default)]
pub struct Filter {
    pub stored: OperationFilter,
    /// An operation needs one scope of each of these lists.
    pub scopes: Vec<Vec<Scope>>,
    pub caller: String,
    pub parent_id: String,
    pub error_reason: String,
    pub min_duration: Duration,
}

impl Filter {
    /// Rules out what its row alone can, which saves reading the outcome.
    pub(super) fn may_select(&self, row: &OperationRow) -> bool {
        let (scopes, parent) = (Scope::parse_all(&row.scope), parent_of(&row.caller));
        self.scopes.iter().all(|any| any.iter().any(|scope| scopes.contains(scope)))
            && fits(&self.parent_id, parent.unwrap_or_default())
            && (parent.is_some() || fits(&self.caller, &row.caller))
            && (self.error_reason.is_empty() || ["failed", "cancelled"].contains(&&*row.state))
    }

    pub(super) fn selects(&self, operation: &proto::Operation) -> bool {
        let took = operation.duration.and_then(|it| Duration::try_from(it).ok());
        fits(&self.caller, &operation.caller)
            && fits(&self.error_reason, &operation.error_reason)
            && took.unwrap_or_default() >= self.min_duration
    }
}

fn fits(wanted: &str, value: &str) -> bool {
    wanted.is_empty() || wanted == value
}
