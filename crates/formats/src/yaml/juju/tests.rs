use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::yaml::write;

/// Each scalar, and what Juju 3.6.28's bundle reader makes of it.
fn scalars() -> Vec<(&'static str, Value)> {
    let text = "4821e07 1e3 1.5e3 1. 08 00.5 1e+400 0x 1:30 2001-02-03 tRUE _1 + ._5 0x-1 +0xFFFFFFFFFFFFFFFF";
    let typed = [
        ("1_000", json!(1000)),
        ("0644", json!(420)),
        ("0o17", json!(15)),
        ("-0X1f", json!(-31)),
        ("0b101", json!(5)),
        ("9007199254740993", json!(9_007_199_254_740_993_i64)),
        ("18446744073709551615", json!(u64::MAX)),
        ("1e+3", json!(1000.0)),
        ("1_0.5", json!(10.5)),
        (".5e3", json!(500.0)),
        ("y", json!(true)),
        ("OFF", json!(false)),
        ("~", Value::Null),
        ("'1'", json!("1")),
        ("!!str 1", json!("1")),
        ("!!float 1", json!(1.0)),
        ("!!binary aGk=", json!("hi")),
    ];
    text.split(' ').map(|text| (text, json!(text))).chain(typed).collect()
}

#[test]
fn a_scalar_has_jujus_type() {
    for (written, meant) in scalars() {
        assert_eq!(parse::<Value>(&format!("a: {written}")).unwrap()["a"], meant, "{written}");
    }
}

#[test]
fn what_is_written_for_juju_is_read_as_it_was_meant() {
    let floats = [1e21, 1e-7, 48_210_000_000.0, -2.5e300].map(Value::from);
    for value in scalars().into_iter().flat_map(|(text, meant)| [json!(text), meant]).chain(floats)
    {
        let written = write(&json!({"a": value})).unwrap();
        assert_eq!(parse::<Value>(&written).unwrap()["a"], value, "{written}");
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "a map with `options`")]
struct Application {
    options: BTreeMap<String, Value>,
    to: Vec<String>,
}

fn application(text: &str) -> (Value, Vec<String>) {
    let (read, remarks) = parse_with_remarks::<Application>(text).unwrap();
    (json!(read.options), remarks.iter().map(ToString::to_string).collect())
}

#[test]
fn the_last_of_two_keys_counts_and_is_remarked_on() {
    let (options, remarks) = application("options:\n  port: 80\n  port: 8080\n");
    assert_eq!(options, json!({"port": 8080}));
    assert_eq!(remarks, ["line 3: `options.port` is also given on line 2; the later value counts"]);
}

#[test]
fn merges_follow_the_order_of_writing_and_a_fields_maps_add_up() {
    let (options, remarks) = application("<<: {options: {a: 1, b: 1}}\noptions: {b: 2}");
    assert_eq!((options, remarks.len()), (json!({"a": 1, "b": 2}), 0));
    let (options, remarks) = application("options: {a: 1, <<: [{a: 2}, {a: 3}]}");
    assert_eq!((options, remarks.len()), (json!({"a": 2}), 1));
}

#[test]
fn a_complaint_has_the_line_and_the_key_and_no_value() {
    for (text, complaint) in [
        ("\nto: s3cret", "line 2: `to` must be a list"),
        ("to:\n- a\n- [s3cret]", "line 3: `to[1]` must be one value"),
        ("options: {a: .inf}", "line 1: `options.a` is not a finite number"),
        ("options:\n  a: {{ s3cret }}", "line 2: `options.a` has a key that is not text"),
        ("options:\n  a: s3cret: b", "line 2: this is not valid YAML, at or after `options.a`"),
        ("```yaml\nto: []\n```", "line 1: this is not valid YAML: it has a Markdown code fence"),
        ("s3cret", "line 1: it must be a map with `options`"),
        ("to: []\n---\nto: []", "line 3: it has a second document"),
    ] {
        let said = parse::<Application>(text).unwrap_err().to_string();
        assert!(said.starts_with(complaint) && !said.contains("s3cret"), "{said}");
    }
}
