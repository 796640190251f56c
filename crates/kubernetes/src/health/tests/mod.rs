mod builtin;
mod criteria;
mod custom;
mod expressions;
mod rollouts;
mod wanted;

use std::collections::BTreeMap;
use std::fs;

use formats::yaml;
use serde_json::{Value, json};
use testing::prerequisites::reference_data;

use super::Verdict::{self, Degraded, Failed, Progressing, Ready, Suspended};
use super::{Criteria, Health, Rules, WantedCondition, assess};

/// An object at generation 5, from `apiVersion kind` and its other fields in YAML's flow style.
fn object(type_name: &str, fields: &str) -> Value {
    let (api_version, kind) = type_name.split_once(' ').unwrap();
    let mut object: Value = yaml::parse(&format!("{{{fields}}}")).unwrap();
    object["apiVersion"] = api_version.into();
    object["kind"] = kind.into();
    object["metadata"]["generation"] = 5.into();
    object
}

/// A `conditions` field, from entries written `Type=Status[/Reason][@generation]`.
fn conditions(entries: &str) -> String {
    let entries = entries.split_whitespace().map(|entry| {
        let (entry, stamp) = entry.split_once('@').unwrap_or((entry, ""));
        let (entry, reason) = entry.split_once('/').unwrap_or((entry, ""));
        let (kind, status) = entry.split_once('=').unwrap();
        json!({
            "type": kind,
            "status": status,
            "reason": reason,
            "message": format!("about {kind}"),
            "observedGeneration": stamp.parse::<i64>().ok(),
        })
    });
    format!("conditions: {}", Value::from_iter(entries))
}

/// A status with only these conditions.
fn reporting(entries: &str) -> String {
    format!("status: {{{}}}", conditions(entries))
}

#[track_caller]
fn check(type_name: &str, fields: &str, verdict: Verdict, reason: &str) {
    let health = assess(&object(type_name, fields));
    assert_eq!((health.verdict, health.reason.as_str()), (verdict, reason), "{}", health.message);
}

#[test]
fn real_objects_get_their_expected_verdicts() {
    let Some(folder) = reference_data().map(|data| data.join("kube/health")) else { return };
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    let cases: BTreeMap<String, Value> = serde_json::from_str(&read("expected.json")).unwrap();
    assert_eq!(cases.len(), 40);
    for (name, case) in cases {
        let health = assess(&yaml::parse(&read(&name)).unwrap());
        let word = match health.verdict {
            Ready => "ready",
            Progressing => "progressing",
            Degraded | Failed => "failed",
            Suspended => "suspended",
        };
        assert_eq!(word, case["expected"], "{name}: {health:?}");
    }
}

#[test]
fn few_of_argo_cds_unhealthy_cases_pass_and_most_of_its_healthy_ones_do() {
    let Some(file) = reference_data().map(|data| data.join("kube/health-wide.jsonl")) else {
        return;
    };
    let cases: Vec<Value> =
        fs::read_to_string(file).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    let ready = cases.iter().filter(|case| assess(&case["object"]).verdict == Ready);
    let (rightly, falsely): (Vec<_>, Vec<_>) =
        ready.partition(|case| case["expected"] == "Healthy");
    assert!(rightly.len() >= 105 && falsely.len() <= 18, "{} and {}", rightly.len(), falsely.len());
}

#[test]
fn what_is_being_deleted_is_not_ready() {
    let deleted = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}";
    check("v1 ConfigMap", deleted, Progressing, "Terminating");
}

#[test]
fn malformed_objects_are_not_ready() {
    let wanted = ["Ready".parse().unwrap()];
    let junk = [json!(null), json!(i64::MIN), json!("text"), json!([[], 1]), json!({"type": {}})];
    let types = ["apps/v1 StatefulSet", "apps/v1 DaemonSet", "v1 Pod", "a.upbound.io/v1 B", "/ "];
    for junk in junk {
        assert_eq!(assess(&junk).verdict, Progressing);
        for type_name in types {
            let spec =
                format!("replicas: {junk}, updateStrategy: {{rollingUpdate: {{partition: 1}}}}");
            let status = format!("conditions: {junk}, phase: {junk}, containerStatuses: {junk}");
            let object = object(type_name, &format!("spec: {{{spec}}}, status: {{{status}}}"));
            assert_eq!(assess(&object).verdict, Progressing, "{object}");
            assert_eq!(assess_conditions(&object, &wanted).verdict, Progressing, "{object}");
        }
    }
}

fn assess_conditions(object: &Value, wanted: &[WantedCondition]) -> Health {
    Criteria { conditions: wanted.to_vec(), ..Criteria::default() }
        .assess(object, &Rules::default())
}
