//! What applying a template would change on the cluster.
//!
//! The API server works out each object's next form in a dry run, so its defaults and the fields
//! that other managers own are no difference.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use kubernetes::Error;
use serde_json::Value;
use tosca::kubernetes::Manifest;

use super::remote::{Placed, Remote, is_rejection, owner};
use crate::failure::Failure;
use crate::topologies::adaptors::{Difference, Effect};

const AT_ONCE: usize = 8;
const MAX_FIELDS: usize = 20;
/// What the API server or a controller may change between two reads.
const VOLATILE: [&str; 4] =
    ["status", "metadata.generation", "metadata.managedFields", "metadata.resourceVersion"];

pub async fn find(
    remote: &Remote<'_>,
    before: &[Manifest],
    wanted: &[Manifest],
) -> Result<Vec<Difference>, Failure> {
    let mut kept = Vec::new();
    let mut found = Vec::new();
    for manifest in wanted {
        match remote.place(manifest).await? {
            Some(placed) => kept.push(placed),
            None => found.push(difference(Effect::Add, manifest)),
        }
    }
    let comparisons = Vec::from_iter(kept.iter().map(|placed| compare(remote, placed)));
    let compared: Vec<_> = stream::iter(comparisons).buffered(AT_ONCE).try_collect().await?;
    found.extend(compared.into_iter().flatten());
    for manifest in before.iter().filter(|manifest| !manifest.is("", "Node")) {
        if let Some(placed) = remote.locate(manifest).await?
            && !kept.iter().any(|other| other.is_same_object(&placed))
            && remote.own(&placed).await?.is_some()
        {
            found.push(difference(Effect::Remove, manifest));
            kept.push(placed);
        }
    }
    Ok(found)
}

pub fn difference(effect: Effect, manifest: &Manifest) -> Difference {
    Difference { effect, object: manifest.to_string(), fields: Vec::new() }
}

async fn compare(remote: &Remote<'_>, placed: &Placed<'_>) -> Result<Option<Difference>, Failure> {
    let Placed { manifest, collection } = placed;
    let read = || remote.cluster.whole_object(collection, manifest.name());
    let live = read().await?;
    let Some(live) = live.filter(|it| it["metadata"]["deletionTimestamp"].is_null()) else {
        return Ok(Some(difference(Effect::Add, manifest)));
    };
    let altered = |fields| Some(Difference { fields, ..difference(Effect::Update, manifest) });
    if owner(&live) != Some(remote.subject.name) {
        return Ok(altered(vec!["metadata.labels".to_owned()]));
    }
    let next = match remote.apply(placed, true, true).await {
        Ok(next) => next,
        // The update's own check says why the change would be refused.
        Err(Error::Refused { status, .. }) if is_rejection(status) => {
            return Ok(altered(Vec::new()));
        }
        Err(error) => return Err(remote.explain(manifest, error)),
    };
    // A controller may have written to the object between the two calls.
    let is_same_version =
        next["metadata"]["resourceVersion"] == live["metadata"]["resourceVersion"];
    let later = if is_same_version { None } else { read().await? };
    let mut fields = changed_fields("", &live, &next);
    if let Some(later) = later {
        let still = changed_fields("", &later, &next);
        fields.retain(|field| still.contains(field));
    }
    fields.truncate(MAX_FIELDS);
    Ok(if fields.is_empty() { None } else { altered(fields) })
}

fn changed_fields(path: &str, old: &Value, new: &Value) -> Vec<String> {
    match (old, new) {
        _ if old == new || VOLATILE.contains(&path) => Vec::new(),
        (Value::Object(these), Value::Object(those)) => {
            let keys: BTreeSet<&String> = these.keys().chain(those.keys()).collect();
            let dot = if path.is_empty() { "" } else { "." };
            keys.into_iter()
                .flat_map(|key| changed_fields(&format!("{path}{dot}{key}"), &old[key], &new[key]))
                .collect()
        }
        (Value::Array(these), Value::Array(those)) if these.len() == those.len() => (0..these
            .len())
            .flat_map(|index| changed_fields(&format!("{path}[{index}]"), &old[index], &new[index]))
            .collect(),
        _ => vec![path.to_owned()],
    }
}
