use super::super::{Health, WantedCondition};
use super::*;

const RELEASE: &str = "helm.toolkit.fluxcd.io/v2 HelmRelease";
const CLUSTER: &str = "eks.aws.upbound.io/v1beta1 Cluster";

fn awaiting(wanted: &str, type_name: &str, fields: &str) -> Health {
    let wanted: Vec<_> = wanted.split_whitespace().map(|text| text.parse().unwrap()).collect();
    assess_conditions(&object(type_name, fields), &wanted)
}

#[test]
fn conditions_are_written_as_for_kubectl() {
    let read = |text: &str| text.parse::<WantedCondition>().map(|wanted| wanted.to_string());
    assert_eq!(read("Ready").unwrap(), "Ready=True");
    assert_eq!(read("ready=false").unwrap(), "ready=False");
    assert_eq!(read("condition=Ready").unwrap(), "Ready=True");
    assert_eq!(read("Condition=example.com/Up=UNKNOWN").unwrap(), "example.com/Up=Unknown");
    for bad in ["", "=True", "condition=", "Ready=yes", "Ready,Synced", "jsonpath={.a}=b"] {
        assert!(read(bad).is_err(), "{bad}");
    }
}

#[test]
fn all_must_hold_in_one_read() {
    let both = |entries| awaiting("synced READY", CLUSTER, &reporting(entries));
    assert_eq!(both("Synced=True Ready=True").verdict, Ready);
    assert_eq!(
        both("Ready=False/Creating").message,
        "synced is not reported yet; Ready is False (Creating: about Ready)"
    );
    assert_eq!(
        both("Synced=False/ReconcileError Ready=True"),
        Degraded.because("ReconcileError", "Synced is False (ReconcileError: about Synced)")
    );
}

#[test]
fn a_stale_condition_does_not_hold() {
    assert_eq!(awaiting("Released", RELEASE, &reporting("Released=True@4")).reason, "StaleStatus");
    let ready = |entries| awaiting("Ready", CLUSTER, &reporting(entries)).verdict;
    assert_eq!(ready("Ready=True Synced=True@4"), Progressing);
    assert_eq!(ready("Ready=True Synced=True@5"), Ready);
}

#[test]
fn a_failure_ends_the_wait_unless_it_is_what_is_wanted() {
    let stalled = reporting("Ready=False@5 Stalled=True/RetriesExceeded@5");
    assert_eq!(awaiting("Stalled Ready=False", RELEASE, &stalled).verdict, Ready);
    assert_eq!(
        awaiting("Ready", RELEASE, &stalled),
        Failed.because("RetriesExceeded", "Ready is False (about Ready); about Stalled")
    );
    assert_eq!(awaiting("", RELEASE, &stalled).verdict, Failed);
}

#[test]
fn so_does_a_suspension() {
    let suspended = |entries| format!("spec: {{suspend: true}}, {}", reporting(entries));
    assert_eq!(awaiting("Ready", RELEASE, &suspended("Ready=True")).verdict, Suspended);
    let job = |entries| awaiting("Suspended", "batch/v1 Job", &suspended(entries)).verdict;
    assert_eq!((job(""), job("Suspended=True")), (Progressing, Ready));
}
