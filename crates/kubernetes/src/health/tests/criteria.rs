//! Waiting for fields and revisions.

use super::*;
use crate::health::{Criteria, Health, WantedField};

fn for_field(object: &Value, text: &str) -> Health {
    let field: WantedField = format!("jsonpath={text}").parse().unwrap();
    let stored = serde_json::to_value(Criteria { fields: vec![field], ..Criteria::default() });
    serde_json::from_value::<Criteria>(stored.unwrap()).unwrap().assess(object, &Rules::default())
}

#[test]
fn a_field_is_named_as_for_kubectl() {
    let status =
        format!("{}, count: 3, ok: true, ips: [a, b]", conditions("Ready=True Synced=False"));
    let fields = format!(
        "metadata: {{labels: {{app.io/my-name: a=b}}}}, spec: {{key: s3cret}}, status: {{{status}}}"
    );
    let object = object("v1 ConfigMap", &fields);
    for (text, reason) in [
        ("{.status.count}=3", "ConditionsMet"),
        ("'{.status.ok}'=true", "ConditionsMet"),
        ("status.ips[-1]='b'", "ConditionsMet"),
        ("{.status.ips}", "ConditionsMet"),
        (r"{.metadata.labels.app\.io/my-name}=a=b", "ConditionsMet"),
        ("{.metadata.labels['app.io/my-name']}", "ConditionsMet"),
        (r#"{.status.conditions[?(@.type=="Ready")].status}=True"#, "ConditionsMet"),
        ("{.status.conditions[?(@.type != 'Ready')].status}=True", "FieldDiffers"),
        ("{.status.conditions[*].status}=True", "FieldDiffers"),
        ("{.spec.key}=guess", "FieldDiffers"),
        ("{.status.ips[2]}", "FieldMissing"),
        ("{.status.ips}=a", "NotComparable"),
    ] {
        let health = for_field(&object, text);
        assert!(
            health.reason == reason && !health.message.contains("s3cret"),
            "{text}: {health:?}"
        );
    }
    for bad in [
        "",
        "{.data.key}",
        "{}",
        "{.a}=",
        "{..a}",
        "{.a[}",
        "{.a[1:2]}",
        "{.a}{.b}",
        "{.a[?(@.b>1)]}",
    ] {
        assert!(format!("jsonpath={bad}").parse::<WantedField>().is_err(), "{bad}");
    }
}

#[test]
fn a_stale_field_does_not_count() {
    let stale = object("example.org/v1 Widget", "status: {observedGeneration: 4, phase: Done}");
    assert_eq!(for_field(&stale, "{.status.phase}=Done").reason, "StaleStatus");
}

#[test]
fn a_revision_must_be_the_one_that_is_applied() {
    let verdict = |kind, status: &str, wanted: &str| {
        let criteria = Criteria { revision: Some(wanted.to_owned()), ..Criteria::default() };
        criteria.assess(&object(kind, &format!("status: {{{status}}}")), &Rules::default()).verdict
    };
    let (ready, stalled) =
        (conditions("Ready=True"), conditions("Ready=False/Failed Stalled=True"));
    let source = format!("{ready}, artifact: {{revision: 'v1@sha1:0a1b2c3d4e'}}");
    for (wanted, expected) in [
        ("0A1B2C3", Ready),
        ("sha1:0a1b2c3d4e", Ready),
        ("v1", Ready),
        ("0a1b", Progressing),
        ("fffffff", Progressing),
    ] {
        assert_eq!(
            verdict("source.toolkit.fluxcd.io/v1 GitRepository", &source, wanted),
            expected,
            "{wanted}"
        );
    }
    let release = "helm.toolkit.fluxcd.io/v2 HelmRelease";
    let deployed = "history: [{status: deployed, chartVersion: 1.2.0}]";
    assert_eq!(verdict(release, &format!("{ready}, {deployed}"), "1.2.0"), Ready);
    let broken = format!("{stalled}, {deployed}, lastAttemptedRevision: 1.3.0");
    assert_eq!(
        [verdict(release, &broken, "1.3.0"), verdict(release, &broken, "1.3.1")],
        [Failed, Progressing]
    );
    let application =
        "sync: {status: Synced, revisions: [1.0.0, 0a1b2c3d]}, health: {status: Healthy}";
    assert_eq!(verdict("argoproj.io/v1alpha1 Application", application, "0a1b2c3"), Ready);
    assert_eq!(verdict("v1 ConfigMap", "", "1"), Failed);
}

#[test]
fn a_complete_job_will_not_fail() {
    let job = object("batch/v1 Job", &reporting("Complete=True"));
    let health = assess_conditions(&job, &["Failed".parse().unwrap()]);
    assert_eq!((health.verdict, health.reason.as_str()), (Failed, "Completed"));
}
