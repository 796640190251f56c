//! Pods, and the Jobs that run them to completion.

use super::Verdict::{Degraded, Failed, Progressing, Ready};
use super::{Health, Object, suspended_by, unobserved};

pub fn pod(pod: Object) -> Health {
    match pod.text("/status/phase") {
        "" => unobserved(),
        "Succeeded" => Ready.because("Succeeded", "it ran to completion"),
        "Failed" => failure(pod),
        phase => containers(pod).find_map(stuck).unwrap_or_else(|| under_way(pod, phase)),
    }
}

pub fn job(job: Object) -> Health {
    // `FailureTarget` settles the outcome while the last pods are still stopping.
    if let Some(failed) =
        ["Failed", "FailureTarget"].iter().find_map(|kind| job.true_condition(kind))
    {
        return failed.means(Failed);
    }
    if let Some(complete) = job.true_condition("Complete") {
        return complete.means(Ready);
    }
    if job.is_true("/spec/suspend") {
        return suspended_by("spec.suspend");
    }
    let [active, succeeded, failed] =
        ["/status/active", "/status/succeeded", "/status/failed"].map(|field| job.count(field));
    let pods = format!("its pods: {active} active, {succeeded} succeeded, {failed} failed");
    if failed > 0 {
        Degraded.because("Retrying", pods)
    } else {
        Progressing.because("Incomplete", pods)
    }
}

fn containers(pod: Object<'_>) -> impl Iterator<Item = Object<'_>> {
    pod.items("/status/initContainerStatuses").chain(pod.items("/status/containerStatuses"))
}

fn failure(pod: Object) -> Health {
    let status = Object(pod.get("/status"));
    match status.reason() {
        Some(reason) => Failed.because(reason, status.text("/message")),
        None => containers(pod)
            .find_map(crash)
            .map(|crash| Health { verdict: Failed, ..crash })
            .unwrap_or_else(|| Failed.because("Failed", "its phase is Failed")),
    }
}

fn crash(container: Object) -> Option<Health> {
    let end = Object(container.get("/state/terminated"));
    let code = end.number("/exitCode").filter(|&code| code != 0)?;
    let message = format!("container {} exited with code {code}", container.text("/name"));
    Some(Degraded.because(end.reason().unwrap_or("Error"), message))
}

fn stuck(container: Object) -> Option<Health> {
    let waiting = Object(container.get("/state/waiting"));
    let Some(reason) = waiting.reason() else { return crash(container) };
    let verdict = match reason {
        "InvalidImageName" => Failed,
        _ if reason.contains("Err") || reason.ends_with("BackOff") => Degraded,
        _ => return None,
    };
    let detail =
        Some(waiting.text("/message")).filter(|message| !message.is_empty()).unwrap_or(reason);
    Some(verdict.because(reason, format!("container {}: {detail}", container.text("/name"))))
}

fn under_way(pod: Object, phase: &str) -> Health {
    if let Some(unplaced) = pod.false_condition("PodScheduled") {
        let gated = unplaced.reason() == "SchedulingGated";
        return unplaced.means(if gated { Progressing } else { Degraded });
    }
    let runs_once = matches!(pod.text("/spec/restartPolicy"), "Never" | "OnFailure");
    match (phase, pod.condition("Ready")) {
        ("Running", _) if runs_once => Progressing.because("Running", "it has yet to complete"),
        ("Running", Some(ready)) if ready.is_true() => ready.means(Ready),
        (_, Some(unready)) if !unready.is_true() => unready.means(Progressing),
        _ => Progressing.because("NotReady", format!("its phase is {phase}")),
    }
}
