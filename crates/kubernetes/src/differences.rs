//! The fields in which two forms of an object differ.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Cluster, Collection, Error, name_of};

/// What the API server or a controller may change between two reads.
const VOLATILE: [&str; 4] =
    ["status", "metadata.generation", "metadata.managedFields", "metadata.resourceVersion"];

pub struct FieldChange {
    /// As in `spec.ports[0].port`.
    pub path: String,
    pub old: Value,
    pub new: Value,
}

impl Cluster {
    /// How `next`, from a dry run, differs from `live`, which was read just before it.
    pub async fn changes_between(
        &self,
        from: &Collection,
        live: &Value,
        next: &Value,
    ) -> Result<Vec<FieldChange>, Error> {
        let mut changes = changed_fields(live, next);
        // A controller may have written to the object between the two calls.
        if next["metadata"]["resourceVersion"] != live["metadata"]["resourceVersion"]
            && let Some(later) = self.whole_object(from, name_of(live)).await?
        {
            let still = changed_fields(&later, next);
            changes.retain(|change| still.iter().any(|other| other.path == change.path));
        }
        Ok(changes)
    }
}

pub fn changed_fields(old: &Value, new: &Value) -> Vec<FieldChange> {
    beneath(String::new(), old, new)
}

fn beneath(path: String, old: &Value, new: &Value) -> Vec<FieldChange> {
    match (old, new) {
        _ if old == new || VOLATILE.contains(&path.as_str()) => Vec::new(),
        (Value::Object(these), Value::Object(those)) => {
            let keys: BTreeSet<&String> = these.keys().chain(those.keys()).collect();
            let dot = if path.is_empty() { "" } else { "." };
            let member = |key: &String| beneath(format!("{path}{dot}{key}"), &old[key], &new[key]);
            keys.into_iter().flat_map(member).collect()
        }
        (Value::Array(these), Value::Array(those)) if these.len() == those.len() => {
            let item = |index| beneath(format!("{path}[{index}]"), &old[index], &new[index]);
            (0..these.len()).flat_map(item).collect()
        }
        _ => vec![FieldChange { path, old: old.clone(), new: new.clone() }],
    }
}
