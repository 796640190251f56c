use serde_json::Value;
use testing::{confined, for_each_seed, mutate};

use crate::yaml;

const VALID: &str = r#"# Most of what YAML can say.
base: &a {trust: yes, mode: 0644, ratio: 1.5e3, nothing: ~}
merged:
  <<: *a
  list: [1, "two\t\u00e9", 'it''s', *a, {deep: [[]]}]
  ? explicit
  : - !!str 007
    - !!binary aGk=
literal: |+
  kept

folded: >-
  one
  line
"#;

#[test]
fn what_is_read_is_written_and_read_back_the_same() {
    for_each_seed(1000, |dice| {
        let bytes = mutate::bytes(dice, VALID.as_bytes());
        let Ok(text) = yaml::decode(&bytes) else { return false };
        yaml::parse_operator_file::<Value>(&text).ok();
        for (document, _) in yaml::juju::parse_all::<Value>(&text).unwrap_or_default() {
            let written = yaml::write(&document).unwrap();
            assert_eq!(yaml::juju::parse::<Value>(&written).unwrap(), document, "{written}");
        }
        let Ok(documents) = yaml::parse_all::<Value>(&text) else { return false };
        for document in documents {
            let written = yaml::write(&document).unwrap();
            assert_eq!(yaml::parse::<Value>(&written).unwrap(), document, "{written}");
        }
        true
    });
}

#[test]
fn a_bomb_is_refused_by_the_limit_that_it_passes() {
    confined(|| {
        let uses = |anchor: &str, times| format!("[{}]", format!("*{anchor},").repeat(times));
        let laughs = |levels| {
            let level = |n: usize| format!("l{n}: &l{n} {}\n", uses(&format!("l{}", n - 1), 9));
            format!("l0: &l0 x\n{}", (1..=levels).map(level).collect::<String>())
        };
        let chain = (1..200).map(|n| format!("l{n}: &l{n} [*l{}]\n", n - 1)).collect::<String>();
        for (bomb, limit) in [
            ("[".repeat(1_000_000), "64 levels"),
            (format!("{}{}", "[".repeat(65), "]".repeat(65)), "64 levels"),
            ("{a: ".repeat(100_000), "64 levels"),
            ("- ".repeat(100_000), "64 levels"),
            (format!("l0: &l0 x\n{chain}"), "64 levels"),
            (laughs(20), "250000 values"),
            (format!("---\n{}", laughs(5)).repeat(1000), "250000 values"),
            (
                format!("a: &a [{}]\nb: {}", "{k: v},".repeat(1000), uses("a", 9000)),
                "250000 values",
            ),
            (format!("a: &a {}\nb: {}", "x".repeat(100_000), uses("a", 40_000)), "8 MiB"),
            (format!("a: &a x\nb: {}", uses("a", 60_000)), "50000 anchors"),
            ("--- a\n".repeat(2000), "1024 documents"),
        ] {
            let as_juju = yaml::juju::parse_all::<Value>(&bomb).map(drop).unwrap_err().into();
            for refusal in [yaml::parse_all::<Value>(&bomb).map(drop).unwrap_err(), as_juju] {
                assert!(
                    refusal.to_string().contains(&format!("limit of {limit}")),
                    "{bomb:.40}: {refusal}"
                );
            }
        }
        yaml::parse::<Value>(&format!("{}{}", "[".repeat(64), "]".repeat(64))).unwrap();
    });
}
