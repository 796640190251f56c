//! Finds the data that an uninstall would delete or leave behind.

use formats::chart::manifest::Object;
use formats::listing;
use kubernetes::{Collection, Filter, Kind, Selector, name_of};

use super::history::History;
use super::hooks;
use super::remote::{Placed, Remote, asks_to_stay};
use crate::failure::{Failure, Reason};

/// Refuses an uninstall that says nothing of the release's storage, or asks for what cannot be.
pub async fn check_storage(
    remote: &Remote<'_>,
    history: &History,
    destroy: Option<bool>,
) -> Result<(), Failure> {
    if destroy == Some(true) {
        return Ok(());
    }
    let objects = remote.left_by(&history.0, &[]).await?;
    let mut storage = claims_of_stateful_sets(remote, &objects).await?;
    let owned = storage.iter().filter(|claim| goes_with_its_set(claim));
    let doomed = Vec::from_iter(owned.map(|claim| claim.object.to_string()));
    if !doomed.is_empty() {
        return Err(Reason::StorageDecisionRequired.because(format!(
            "Kubernetes deletes {} with its StatefulSet; set `destroy_storage` to true, or first \
             upgrade to `persistentVolumeClaimRetentionPolicy.whenDeleted: Retain`",
            listing(doomed)
        )));
    }
    let all = objects.into_iter().chain(hooks::left_by(remote, &history.0).await?);
    for placed in all.filter(Placed::is_storage) {
        let is_own = |live: &_| remote.owns(live) || hooks::was_made_for(remote, live);
        let live = remote.live(&placed).await?.filter(|live| is_own(live) && !remote.spares(live));
        storage.extend(live.map(|_| placed));
    }
    if destroy.is_none() && !storage.is_empty() {
        return Err(Reason::StorageDecisionRequired.because(format!(
            "release {} has storage ({}); set `destroy_storage` to true to delete it, or to false \
             to leave it",
            remote.place,
            listing(storage.iter().map(|placed| placed.object.to_string()))
        )));
    }
    Ok(())
}

fn goes_with_its_set(claim: &Placed) -> bool {
    let mut owners = claim.object.0["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| owner["kind"] == "StatefulSet")
}

/// The claims that StatefulSets made from their templates, which no manifest lists.
pub async fn claims_of_stateful_sets(
    remote: &Remote<'_>,
    objects: &[Placed],
) -> Result<Vec<Placed>, Failure> {
    let mut claims = Vec::new();
    for placed @ Placed { object, collection } in objects {
        let spec = &object.0["spec"];
        let is_leaving = object.is("apps", "StatefulSet") && !asks_to_stay(&object.0);
        let templates = spec["volumeClaimTemplates"].as_array().filter(|_| is_leaving);
        let (Some(templates), Some(selector)) = (templates, Selector::of_spec(&spec["selector"]))
        else {
            continue;
        };
        if remote.live(placed).await?.is_some_and(|set| !remote.owns(&set) || asks_to_stay(&set)) {
            continue;
        }
        let kind = Kind::core("PersistentVolumeClaim", "persistentvolumeclaims", true);
        let (collection, filter) =
            (Collection { kind, ..collection.clone() }, Filter::Labels(selector));
        for claim in remote.read(|| remote.cluster.objects(&collection, &filter)).await? {
            let (stem, ordinal) = name_of(&claim).rsplit_once('-').unwrap_or_default();
            let is_from = |template| stem == format!("{}-{}", name_of(template), object.name());
            if ordinal.parse::<u32>().is_ok() && templates.iter().any(is_from) {
                claims.push(Placed {
                    object: Object((*claim).clone()),
                    collection: collection.clone(),
                });
            }
        }
    }
    Ok(claims)
}
