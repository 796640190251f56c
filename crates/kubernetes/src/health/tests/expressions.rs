use serde_json::json;

use super::*;
use crate::health::Verdict::{Failed, Ready};
use crate::health::WantedExpression;

fn widget(status: Value) -> Value {
    json!({
        "apiVersion": "example.com/v2", "kind": "Widget", "metadata": {"generation": 2},
        "spec": {"replicas": 2}, "status": status,
    })
}

#[test]
fn an_expression_needs_a_current_status_and_fails_only_by_its_own_fault() {
    let judge = |source: &str, status| {
        let criteria =
            Criteria { expressions: vec![source.parse().unwrap()], ..Criteria::default() };
        let stored: Criteria = serde_json::from_value(json!(criteria)).unwrap();
        let health = stored.assess(&widget(status), &Rules::default());
        (health.verdict, health.reason)
    };
    let all_up = "cel=status.up == spec.replicas";
    for (source, status, verdict, reason) in [
        (all_up, json!({"up": 2}), Ready, "ConditionsMet"),
        (all_up, json!({"up": 1}), Progressing, "ExpressionFalse"),
        (all_up, json!({}), Progressing, "FieldMissing"),
        (all_up, json!({"up": 2, "observedGeneration": 1}), Progressing, "StaleStatus"),
        ("status.up > 1", json!({"up": "many"}), Progressing, "ExpressionError"),
        ("status.up", json!({"up": 2}), Failed, "ExpressionError"),
    ] {
        assert_eq!(judge(source, status), (verdict, reason.to_owned()), "{source}");
    }
    assert!("has(data.key)".parse::<WantedExpression>().unwrap_err().contains("not watched"));
}

#[test]
fn the_operators_rule_comes_first_and_keeps_fluxs_order() {
    let rules: Rules = serde_json::from_value(json!([
        {"apiVersion": "example.com/v1", "current": "false"},
        {
            "apiVersion": "example.com/v1", "kind": "Widget", "current": "status.up",
            "inProgress": "status.busy", "failed": "status.broken",
        },
    ]))
    .unwrap();
    rules.check().unwrap();
    for (status, verdict) in [
        (json!({"up": true}), Ready),
        (json!({"conditions": [{"type": "Ready", "status": "True"}]}), Progressing),
        (json!({"up": true, "broken": true}), Failed),
        (json!({"up": true, "broken": true, "busy": true}), Progressing),
        (json!({"up": true, "observedGeneration": 1}), Progressing),
    ] {
        assert_eq!(rules.assess(&widget(status.clone())).verdict, verdict, "{status}");
    }
    let other = |api_version| json!({"apiVersion": api_version, "kind": "ConfigMap"});
    assert_eq!(rules.assess(&other("example.com/v1")).reason, "ExpressionFalse");
    assert_eq!(rules.assess(&other("v1")).verdict, Ready);
}

#[test]
fn a_rule_that_cannot_work_is_refused() {
    let rule = |api_version, current| json!({"apiVersion": api_version, "current": current});
    for (rules, cause) in [
        (json!([rule("example.com", "true")]), "GROUP/VERSION"),
        (json!([rule("a/v1", "true"), rule("a/v2", "true")]), "number 2: an earlier rule"),
        (json!([rule("v1", "has(data.key)")]), "not watched"),
    ] {
        let problem = serde_json::from_value::<Rules>(rules).unwrap().check().unwrap_err();
        assert!(problem.contains(cause), "{problem}");
    }
}
