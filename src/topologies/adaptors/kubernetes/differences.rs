//! What applying a template would change on the cluster.
//!
//! The API server works out each object's next form in a dry run, so its defaults and the fields
//! that other managers own are no difference.

use futures::{StreamExt, TryStreamExt, stream};
use kubernetes::Error;
use tosca::kubernetes::Manifest;

use super::remote::{Placed, Remote, is_rejection, owner};
use crate::failure::Failure;
use crate::topologies::adaptors::{Difference, Effect};

const AT_ONCE: usize = 8;
const MAX_FIELDS: usize = 20;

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
    let live = remote.cluster.whole_object(collection, manifest.name()).await?;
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
    let changes = remote.cluster.changes_between(collection, &live, &next).await?;
    let fields = Vec::from_iter(changes.into_iter().take(MAX_FIELDS).map(|change| change.path));
    Ok(if fields.is_empty() { None } else { altered(fields) })
}
