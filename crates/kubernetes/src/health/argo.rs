//! Argo's Rollout, Application and Workflow.

use super::Verdict::{Degraded, Failed, Progressing, Ready, Suspended};
use super::{Health, Object, Verdict, suspended_by, unobserved};

pub fn assess(object: Object) -> Option<Health> {
    Some(match (object.group(), object.kind()) {
        ("argoproj.io", "Rollout") => rollout(object),
        ("argoproj.io", "Application") => application(object),
        ("argoproj.io", "Workflow") => workflow(object),
        _ => return None,
    })
}

fn rollout(rollout: Object) -> Health {
    if let Some(stale) = stale(rollout) {
        return stale;
    }
    let progressing = rollout.false_condition("Progressing");
    if rollout.is_true("/status/abort") {
        return in_its_words(rollout, Failed, "RolloutAborted", "the update was aborted");
    }
    if let Some(failure) = rollout.true_condition("InvalidSpec").or(progressing) {
        return failure.explains(Failed);
    }
    if rollout.is_true("/spec/paused") {
        return suspended_by("spec.paused");
    }
    if let Some(pause) = rollout.items("/status/pauseConditions").next() {
        let verdict =
            if resumes_by_itself(rollout, pause.text("/reason")) { Progressing } else { Suspended };
        return verdict
            .because(pause.reason().unwrap_or("Paused"), "it is paused before its next step");
    }
    match rollout.text("/status/phase") {
        "" => by_counts(rollout),
        "Healthy" => Ready.because("Healthy", "its phase is Healthy"),
        "Degraded" => in_its_words(rollout, Degraded, "Degraded", "its phase is Degraded"),
        _ => in_its_words(rollout, Progressing, "RollingOut", "it is rolling out"),
    }
}

/// Before version 0.10 the observed generation was a hash, which may have only digits.
fn stale(rollout: Object) -> Option<Health> {
    let is_behind = rollout
        .observed_generation()
        .zip(rollout.number("/metadata/generation"))
        .is_some_and(|(observed, current)| observed < current);
    let workload = rollout.number("/metadata/annotations/rollout.argoproj.io~1workload-generation");
    if workload.is_some() && workload != rollout.number("/status/workloadObservedGeneration") {
        return Some(
            Progressing.because(
                "StaleStatus",
                "the status describes an earlier generation of its workload",
            ),
        );
    }
    rollout.stale().filter(|_| is_behind)
}

fn resumes_by_itself(rollout: Object, reason: &str) -> bool {
    let step = rollout.count("/status/currentStepIndex");
    match reason {
        "CanaryPauseStep" => {
            rollout.is_set(&format!("/spec/strategy/canary/steps/{step}/pause/duration"))
        }
        "BlueGreenPause" => rollout.get("/spec/strategy/blueGreen/autoPromotionEnabled") != false,
        _ => false,
    }
}

/// Before version 1.0 a Rollout had no phase.
fn by_counts(rollout: Object) -> Health {
    let wanted = rollout.number("/spec/replicas").unwrap_or(1);
    let counts = ["replicas", "updatedReplicas", "availableReplicas"]
        .map(|field| rollout.count(&format!("/status/{field}")));
    let [all, updated, available] = counts;
    let message = format!("of {all} pods, {updated} are updated and {available} available");
    match rollout.condition("Available") {
        None => unobserved(),
        Some(it) if it.is_true() && counts == [wanted; 3] => Ready.because("Available", message),
        Some(_) => Progressing.because("RollingOut", message),
    }
}

fn application(application: Object) -> Health {
    let error =
        application.items("/status/conditions").find(|it| it.text("/type").ends_with("Error"));
    if let Some(error) = error {
        return Degraded.because(error.text("/type"), error.text("/message"));
    }
    let (sync, health) =
        (application.text("/status/sync/status"), application.text("/status/health/status"));
    let last_sync = Object(application.get("/status/operationState"));
    let is_asked = application.is_set("/operation")
        || application.is_set("/metadata/annotations/argocd.argoproj.io~1refresh");
    let message = format!("it is {sync} and {health}");
    match (last_sync.text("/phase"), sync, health) {
        (phase, ..) if is_asked || matches!(phase, "Running" | "Terminating") => {
            Progressing.because("Syncing", "a sync or a refresh is under way")
        }
        (_, "", _) | (.., "") => unobserved(),
        (_, "Synced", "Healthy") => Ready.because("Healthy", message),
        ("Failed" | "Error", "OutOfSync", _) => {
            Degraded.because("SyncFailed", last_sync.text("/message"))
        }
        (.., "Degraded") => Degraded.because("Degraded", message),
        (_, "Synced", _) => Progressing.because("NotHealthy", message),
        _ => Progressing.because("OutOfSync", message),
    }
}

fn workflow(workflow: Object) -> Health {
    match workflow.text("/status/phase") {
        "Succeeded" => Ready.because("Succeeded", "it ran to completion"),
        phase @ ("Failed" | "Error") => in_its_words(workflow, Failed, phase, "it has ended"),
        _ if workflow.is_true("/spec/suspend") => suspended_by("spec.suspend"),
        "" => unobserved(),
        phase => {
            in_its_words(workflow, Progressing, "Incomplete", &format!("its phase is {phase}"))
        }
    }
}

fn in_its_words(object: Object, verdict: Verdict, reason: &str, otherwise: &str) -> Health {
    let message = Some(object.text("/status/message")).filter(|text| !text.is_empty());
    verdict.because(reason, message.unwrap_or(otherwise))
}
