//! Crossplane's managed resources, composites, claims and packages.

use super::Verdict::{Degraded, Failed, Progressing, Ready};
use super::{Health, Object, custom, exists, suspended_by, unobserved};

/// Spec fields that identify Crossplane objects. Composites, claims and third-party providers
/// choose their own API groups, so the group is not enough.
const TELLING_FIELDS: [&str; 6] = [
    "/spec/forProvider",
    "/spec/crossplane",
    "/spec/compositionRef",
    "/spec/compositionSelector",
    "/spec/compositionUpdatePolicy",
    "/spec/compositeDeletePolicy",
];

/// The one error that Crossplane does not retry, lest it create the resource twice. It has no
/// reason of its own.
const CREATION_UNKNOWN: &str = "cannot determine creation result";

pub fn assess(object: Object) -> Option<Health> {
    if !is_crossplanes(object) {
        return None;
    }
    if object.text("/metadata/annotations/crossplane.io~1paused") == "true" {
        return Some(suspended_by("the annotation crossplane.io/paused"));
    }
    if object.get("/spec/managementPolicies").as_array().is_some_and(Vec::is_empty) {
        return Some(suspended_by("an empty spec.managementPolicies"));
    }
    Some(match (object.group(), object.kind()) {
        ("pkg.crossplane.io", "Provider" | "Configuration" | "Function") => package(object),
        ("pkg.crossplane.io", kind) if kind.ends_with("Revision") => revision(object),
        ("pkg.crossplane.io" | "secrets.crossplane.io", _)
        | (_, "ProviderConfig" | "ClusterProviderConfig" | "ProviderConfigUsage" | "StoreConfig")
        | (
            "apiextensions.crossplane.io",
            "Composition" | "CompositionRevision" | "EnvironmentConfig",
        ) => exists(),
        ("apiextensions.crossplane.io" | "protection.crossplane.io" | "ops.crossplane.io", _) => {
            custom::assess(object)
        }
        _ => resource(object),
    })
}

fn is_crossplanes(object: Object) -> bool {
    object.is_under("crossplane.io")
        || object.is_under("upbound.io")
        || TELLING_FIELDS.iter().any(|field| object.is_set(field))
        || object.condition("Synced").is_some_and(|synced| {
            matches!(synced.reason(), "ReconcileSuccess" | "ReconcileError" | "ReconcilePaused")
        })
}

/// `Synced` describes the last reconcile and `Ready` the thing itself. Either can hold alone.
fn resource(resource: Object) -> Health {
    if let Some(unsynced) = resource.false_condition("Synced") {
        return unsynced.means(match unsynced.reason() {
            // The pause has been lifted, and the controller has yet to notice.
            "ReconcilePaused" => Progressing,
            _ if unsynced.message().contains(CREATION_UNKNOWN) => Failed,
            _ => Degraded,
        });
    }
    if let Some(failed) = resource.false_condition("LastAsyncOperation") {
        return failed.means(Degraded);
    }
    let unfinished = |kind| resource.condition(kind).filter(|condition| !condition.is_true());
    match unfinished("Ready").or_else(|| unfinished("AsyncOperation")) {
        Some(unfinished) => unfinished.means(Progressing),
        None => all_of(resource, &["Synced", "Ready"]),
    }
}

fn package(package: Object) -> Health {
    match package.false_condition("Healthy") {
        Some(unhealthy) => unhealthy.means(Degraded),
        None => all_of(package, &["Installed", "Healthy"]),
    }
}

/// Crossplane 2 splits a revision's `Healthy` in two, of which a configuration has only the first.
fn revision(revision: Object) -> Health {
    let kinds: &[&str] = match revision.kind() {
        _ if revision.condition("RevisionHealthy").is_none() => &["Healthy"],
        "ConfigurationRevision" => &["RevisionHealthy"],
        _ => &["RevisionHealthy", "RuntimeHealthy"],
    };
    match kinds.iter().find_map(|kind| revision.false_condition(kind)) {
        Some(unhealthy) => unhealthy.means(Degraded),
        None => all_of(revision, kinds),
    }
}

/// The first of these conditions that is not both true and current, or else the last.
fn all_of(object: Object, kinds: &[&str]) -> Health {
    let mut health = unobserved();
    for kind in kinds {
        health = match object.condition(kind) {
            Some(found) => found.means(if found.is_true() { Ready } else { Progressing }),
            None => Progressing.because("NoStatus", format!("{kind} is not reported yet")),
        };
        if health.verdict != Ready {
            break;
        }
    }
    health
}
