//! Statuses that say two things, and the kinds that keep their health in unusual places.

use super::*;

const ROLLOUT: &str = "argoproj.io/v1alpha1 Rollout";

#[test]
fn one_good_condition_does_not_win_over_the_rest_of_the_status() {
    let kind = "example.org/v1 Widget";
    for (other, verdict, reason) in [
        ("Paused=True", Suspended, "Paused"),
        ("Paused=False", Ready, "Ready"),
        ("Paused=True@4", Ready, "Ready"),
        ("ControlPlaneUpdating=True/Rolling", Progressing, "Rolling"),
        ("BackupFailed=True", Degraded, "BackupFailed"),
        ("NoError=True", Ready, "Ready"),
        ("FailoverReady=True", Ready, "Ready"),
        ("Progressing=False/ProgressDeadlineExceeded", Degraded, "ProgressDeadlineExceeded"),
        ("Progressing=False/AsExpected", Ready, "Ready"),
        ("Progressing=True/ReplicaSetUpdated", Progressing, "ReplicaSetUpdated"),
    ] {
        check(kind, &reporting(&format!("Ready=True {other}")), verdict, reason);
    }
    for (fields, verdict, reason) in [
        ("health: red", Degraded, "Failing"),
        ("health: yellow", Ready, "Ready"),
        ("readyReplicas: 1", Progressing, "RollingOut"),
        ("members: [{phase: Ready}, {phase: Pending}]", Progressing, "NotReady"),
        ("backupHistory: [{phase: Failed}], lastBackupStatus: Failed", Ready, "Ready"),
    ] {
        check(
            kind,
            &format!("spec: {{replicas: 2}}, status: {{phase: Ready, {fields}}}"),
            verdict,
            reason,
        );
    }
}

#[test]
fn a_rollout_is_ready_only_at_its_end() {
    let available = conditions("Available=True");
    let steps = "spec: {strategy: {canary: {steps: [{pause: {duration: 1m}}, {pause: {}}]}}}";
    let paused = "phase: Paused, pauseConditions: [{reason: CanaryPauseStep}], currentStepIndex";
    for (status, verdict, reason) in [
        ("phase: Healthy, observedGeneration: '5'", Ready, "Healthy"),
        ("phase: Healthy, observedGeneration: '4'", Progressing, "StaleStatus"),
        ("phase: Progressing", Progressing, "RollingOut"),
        ("phase: Degraded, abort: true", Failed, "RolloutAborted"),
        (&format!("{paused}: 0"), Progressing, "CanaryPauseStep"),
        (&format!("{paused}: 1"), Suspended, "CanaryPauseStep"),
    ] {
        check(ROLLOUT, &format!("{steps}, status: {{{available}, {status}}}"), verdict, reason);
    }
}

#[test]
fn an_application_must_be_synced_and_healthy_and_a_workflow_must_succeed() {
    let check = |kind, fields: &str, verdict, reason| {
        check(&format!("argoproj.io/v1alpha1 {kind}"), fields, verdict, reason)
    };
    let status = |sync, health| {
        format!("status: {{sync: {{status: {sync}}}, health: {{status: {health}}}}}")
    };
    check("Application", &status("Synced", "Healthy"), Ready, "Healthy");
    check("Application", &status("OutOfSync", "Healthy"), Progressing, "OutOfSync");
    check("Application", &status("Synced", "Degraded"), Degraded, "Degraded");
    check(
        "Application",
        &format!("operation: {{}}, {}", status("Synced", "Healthy")),
        Progressing,
        "Syncing",
    );
    check("Workflow", "status: {phase: Running}", Progressing, "Incomplete");
    check("Workflow", "status: {phase: Error}", Failed, "Error");
    check("Workflow", "status: {phase: Succeeded}", Ready, "Succeeded");
}

#[test]
fn a_gateway_needs_its_listeners_and_a_route_all_its_parents() {
    let (gateway, route) =
        ("gateway.networking.k8s.io/v1 Gateway", "gateway.networking.k8s.io/v1 HTTPRoute");
    let own = conditions("Accepted=True Programmed=True");
    let listening =
        |entries| format!("status: {{{own}, listeners: [{{{}}}]}}", conditions(entries));
    check(gateway, &listening("ResolvedRefs=True Conflicted=False"), Ready, "Programmed");
    check(
        gateway,
        &listening("ResolvedRefs=False/InvalidCertificateRef"),
        Degraded,
        "InvalidCertificateRef",
    );
    let attached = |refs, entries| {
        format!("spec: {{parentRefs: {refs}}}, status: {{parents: [{{{}}}]}}", conditions(entries))
    };
    check(route, &attached("[a]", "Accepted=True@5 ResolvedRefs=True@5"), Ready, "Accepted");
    check(route, &attached("[a, b]", "Accepted=True@5"), Progressing, "NoStatus");
    check(route, &attached("[a]", "Accepted=True@4"), Progressing, "StaleStatus");
    let wanted = ["Accepted".parse().unwrap()];
    assert_eq!(
        assess_conditions(&object(route, &attached("[a]", "Accepted=True")), &wanted).verdict,
        Ready
    );
}

#[test]
fn a_snapshot_is_ready_to_use() {
    let snapshot = "snapshot.storage.k8s.io/v1 VolumeSnapshot";
    check(snapshot, "status: {readyToUse: true}", Ready, "Ready");
    check(snapshot, "status: {readyToUse: false}", Progressing, "NotReady");
    check(snapshot, "status: {error: {message: no room}}", Degraded, "Error");
}
