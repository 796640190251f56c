//! Flux's kinds, which share the conditions `Ready`, `Reconciling` and `Stalled`.

use super::Verdict::{Degraded, Failed, Progressing, Ready};
use super::object::Condition;
use super::{Health, Object, exists, suspended_by, unobserved};

pub fn assess(object: Object) -> Option<Health> {
    if !object.is_under("toolkit.fluxcd.io") {
        return None;
    }
    Some(if object.is_true("/spec/suspend") {
        suspended_by("spec.suspend")
    } else if is_static(object) {
        exists()
    } else {
        unhandled_request(object)
            .or_else(|| by_conditions(object, |unready| unready.reason() != "Progressing"))
            .or_else(|| object.stale())
            .unwrap_or_else(unobserved)
    })
}

/// A request by annotation raises no generation. Flux copies it to the status once it has acted.
pub fn unhandled_request(object: Object) -> Option<Health> {
    let request = object.text("/metadata/annotations/reconcile.fluxcd.io~1requestedAt");
    (!request.is_empty() && request != object.text("/status/lastHandledReconcileAt")).then(|| {
        Progressing.because("ReconcileRequested", "Flux has yet to act on the request to reconcile")
    })
}

/// Settings that controllers read and never reconcile.
fn is_static(object: Object) -> bool {
    match (object.group(), object.kind()) {
        ("source.toolkit.fluxcd.io", "HelmRepository") => object.text("/spec/type") == "oci",
        ("notification.toolkit.fluxcd.io", "Alert" | "Provider") => {
            !matches!(object.version(), "v1beta1" | "v1beta2")
        }
        _ => false,
    }
}

/// The verdict of the three conditions, which many other controllers use too. They differ in
/// when `Ready=False` is a failure.
pub fn by_conditions(object: Object, is_failure: fn(Condition) -> bool) -> Option<Health> {
    let stalled = object.true_condition("Stalled");
    if let Some(stalled) = stalled.filter(|stalled| stalled.stale().is_none()) {
        return Some(stalled.explains(Failed));
    }
    if let Some(failure) = object.false_condition("Ready").filter(|&ready| is_failure(ready)) {
        return Some(failure.means(Degraded));
    }
    if let Some(reconciling) = object.true_condition("Reconciling") {
        return Some(reconciling.means(Progressing));
    }
    match object.condition("Ready") {
        Some(ready) => Some(ready.means(if ready.is_true() { Ready } else { Progressing })),
        None => stalled?.stale(),
    }
}
