//! Kinds with no rule of their own. They are ready only when their status says so.

use super::Verdict::{Degraded, Failed, Progressing, Ready, Suspended};
use super::object::Condition;
use super::{Health, Object, contrary, exists, flux, suspended_by, unobserved};

/// The conditions that some controllers use in place of `Ready`.
const READY_BY_OTHER_NAMES: [&str; 6] =
    ["Available", "Healthy", "Established", "Programmed", "Succeeded", "Complete"];

pub fn assess(object: Object) -> Health {
    if is_passive(object) {
        return exists();
    }
    for (field, name) in [("/spec/suspend", "spec.suspend"), ("/spec/paused", "spec.paused")] {
        if object.is_true(field) {
            return suspended_by(name);
        }
    }
    let health = flux::by_conditions(object, names_a_failure)
        .or_else(|| object.stale())
        .or_else(|| by_other_conditions(object))
        .or_else(|| by_flag(object))
        .or_else(|| by_phase(object))
        .unwrap_or_else(|| undecided(object));
    match (health.verdict, trouble(object), contrary::find(object)) {
        (Failed, ..) => health,
        (_, Some(trouble), _) => trouble,
        (Ready, _, Some(contrary)) => contrary,
        (_, _, Some(paused)) if paused.verdict == Suspended && object.stale().is_none() => paused,
        _ => health,
    }
}

/// Common kinds that only configure something else, and would otherwise be awaited for ever.
fn is_passive(object: Object) -> bool {
    match object.group() {
        "monitoring.coreos.com" => matches!(
            object.kind(),
            "AlertmanagerConfig" | "PodMonitor" | "Probe" | "PrometheusRule" | "ServiceMonitor"
        ),
        "snapshot.storage.k8s.io" => object.kind() == "VolumeSnapshotClass",
        "k8s.cni.cncf.io" | "networking.istio.io" | "security.istio.io" | "traefik.io" => true,
        _ => false,
    }
}

fn names_a_failure(condition: Condition) -> bool {
    ["Fail", "Error", "Invalid"].iter().any(|word| condition.reason().contains(word))
}

/// A current condition that contradicts any claim to be ready.
fn trouble(object: Object) -> Option<Health> {
    let failed = object.true_condition("Failed").map(|failed| (failed, Failed));
    let degraded = [object.true_condition("Degraded"), object.false_condition("Synced")];
    let mut all = failed
        .into_iter()
        .chain(degraded.into_iter().flatten().map(|condition| (condition, Degraded)));
    let (condition, verdict) = all.find(|(condition, _)| condition.stale().is_none())?;
    Some(condition.explains(verdict))
}

fn by_other_conditions(object: Object) -> Option<Health> {
    let conditions = READY_BY_OTHER_NAMES.iter().filter_map(|kind| object.condition(kind));
    let verdicts = conditions.map(|condition| {
        condition.means(match condition.is_true() {
            true => Ready,
            false if names_a_failure(condition) => Degraded,
            false => Progressing,
        })
    });
    verdicts.min_by_key(|health| health.verdict == Ready)
}

fn by_flag(object: Object) -> Option<Health> {
    let flag = |name| Some((name, object.get("/status")[name].as_bool()?));
    let found = ["ready", "readyToUse", "healthy"].into_iter().find_map(flag);
    // A VolumeSnapshot reports an error beside its flag, or before it has one.
    let error = object.text("/status/error/message");
    match found {
        Some((name, true)) => Some(Ready.because("Ready", format!("status.{name} is true"))),
        _ if !error.is_empty() && object.group() == "snapshot.storage.k8s.io" => {
            Some(Degraded.because("Error", error))
        }
        Some((name, false)) => {
            Some(Progressing.because("NotReady", format!("status.{name} is false")))
        }
        None => None,
    }
}

fn by_phase(object: Object) -> Option<Health> {
    let phases =
        ["phase", "state", "status", "health"].map(|name| object.text(&format!("/status/{name}")));
    let phase = phases.into_iter().find(|phase| !phase.is_empty())?;
    let (verdict, reason) = match phase.to_lowercase().as_str() {
        "active" | "available" | "bound" | "completed" | "exists" | "green" | "healthy"
        | "installed" | "ready" | "succeeded" | "successful" => (Ready, "Ready"),
        // Nothing says whether this controller tries again.
        "degraded" | "error" | "failed" | "red" => (Degraded, "Failing"),
        _ => (Progressing, "NotReady"),
    };
    Some(verdict.because(reason, format!("its phase is {phase}")))
}

fn undecided(object: Object) -> Health {
    if object.get("/status").as_object().is_none_or(|status| status.is_empty()) {
        return unobserved();
    }
    let message =
        "its status does not say that it is ready; if it never will, name a condition or a field";
    Progressing.because("NoReadyCondition", message)
}
