//! Validates each object with a server-side dry run, and changes nothing.

use std::collections::BTreeSet;

use http::StatusCode;
use kubernetes::{Collection, Error};
use tosca::kubernetes::Manifest;

use super::remote::{Placed, Remote, core_kind, is_rejection, not_served, owner};
use super::{Settings, is_prerequisite, together};
use crate::failure::{Failure, Reason};

pub async fn all(
    remote: &Remote<'_>,
    settings: &Settings,
    manifests: &[Manifest],
) -> Result<(), Failure> {
    let (mut placed, mut refused, mut invalid) = (Vec::new(), Vec::new(), Vec::new());
    let default_namespace = remote.cluster.default_namespace();
    for manifest in manifests {
        match remote.place(manifest).await? {
            Some(it) => {
                refused.extend(
                    settings.permit_scope(manifest, &it.collection, default_namespace).err(),
                );
                placed.push(it);
            }
            None if !settings.checks(manifest)
                || manifests.iter().any(|other| other.defines(manifest)) => {}
            None => invalid.push(not_served(manifest)),
        }
    }
    together(refused)?;
    require_free_namespaces(remote, &placed).await?;

    for it in &placed {
        let is_own = remote.claim(it).await?.is_some();
        if settings.checks(it.manifest)
            && let Err(error) = dry_run(remote, it, is_own, manifests).await
        {
            match remote.explain(it.manifest, error) {
                failure if failure.reason == Reason::InvalidTemplate => invalid.push(failure),
                failure => return Err(failure),
            }
        }
    }
    together(invalid)
}

/// Refuses a namespace that another topology owns, since undeploying that would delete its content.
async fn require_free_namespaces(
    remote: &Remote<'_>,
    placed: &[Placed<'_>],
) -> Result<(), Failure> {
    let names: BTreeSet<&str> =
        placed.iter().filter_map(|object| object.collection.namespace.as_deref()).collect();
    let namespaces = core_kind("Namespace", None);
    for name in names {
        let found = match remote.read(&namespaces, name).await {
            // An account that cannot read namespaces cannot have made one.
            Err(error) if error.is(StatusCode::FORBIDDEN) => None,
            found => found?,
        };
        if let Some(other) =
            found.as_deref().and_then(owner).filter(|topology| *topology != remote.subject.name)
        {
            let message = format!("namespace {name} belongs to topology {other}; use another");
            return Err(Reason::TopologyConflict.because(message));
        }
    }
    Ok(())
}

/// Dry-runs an apply, ignoring errors that arise only because other objects do not exist yet.
async fn dry_run(
    remote: &Remote<'_>,
    placed: &Placed<'_>,
    is_own: bool,
    manifests: &[Manifest],
) -> Result<(), Error> {
    let Err(error) = remote.apply(placed, is_own, true).await else { return Ok(()) };
    let namespace = placed.collection.namespace.as_deref();
    if error.is(StatusCode::NOT_FOUND)
        && manifests
            .iter()
            .any(|manifest| manifest.is("", "Namespace") && Some(manifest.name()) == namespace)
    {
        return dry_run_elsewhere(remote, placed).await;
    }
    let message = error.to_string();
    let awaits_another = (error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::FORBIDDEN))
        && message.contains(" found")
        && manifests
            .iter()
            .any(|manifest| is_prerequisite(manifest) && message.contains(manifest.name()));
    if awaits_another { Ok(()) } else { Err(error) }
}

/// Dry-runs an object in the default namespace, because its own does not exist yet. The dry run is
/// skipped if an object there has the same name.
async fn dry_run_elsewhere(remote: &Remote<'_>, placed: &Placed<'_>) -> Result<(), Error> {
    let collection =
        Collection::new(placed.collection.kind.clone(), remote.cluster.default_namespace());
    if !matches!(remote.read(&collection, placed.manifest.name()).await, Ok(None)) {
        return Ok(());
    }
    match remote.apply(&Placed { manifest: placed.manifest, collection }, false, true).await {
        Err(Error::Refused { status, .. }) if !is_rejection(status) => Ok(()),
        answer => answer.map(drop),
    }
}
