use serde_json::json;

use super::*;

fn evaluate(source: &str) -> Result<bool, Error> {
    let input = json!({
        "spec": {"replicas": 3, "password": "hunter2", "many": vec![0; 200], "nothing": null},
        "status": {"ready": 2, "at": "2026-01-02T00:00:00Z", "conditions": [
            {"type": "Ready", "status": "True"}, {"type": "Synced", "status": "False"},
        ]},
    });
    source.parse::<Expression>().unwrap().evaluate(input.as_object().unwrap())
}

#[test]
fn the_usual_forms_work() {
    for source in [
        "status.ready == spec.replicas - 1",
        "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True')",
        "status.conditions.filter(e, e.type != spec.password).map(e, e.type + '!')[1] == 'Synced!'",
        "status.conditions.exists_one(e, e.type.matches('(?i)^\\\\w+ed$')) && !has(status.phase)",
        "status.?phase.orValue('none') == 'none' && optional.of(1).hasValue()",
        "timestamp(status.at) - timestamp('2026-01-01T00:00:00Z') == duration('24h')",
        "type(status.ready) == int && size(spec.many) > 199.5\n",
    ] {
        assert_eq!(evaluate(source), Ok(true), "{source}");
    }
    assert_eq!(evaluate("status.ready == spec.replicas"), Ok(false));
}

#[test]
fn the_deepest_expressions_fit_an_ordinary_stack() {
    let nested =
        |depth, wrap: fn(String) -> String| (0..depth).fold("true".to_owned(), |it, _| wrap(it));
    for source in
        [nested(14, |it| format!("[1].all(a, {it})")), nested(22, |it| format!("dyn({it})"))]
    {
        assert_eq!(evaluate(&source), Ok(true));
    }
}

#[test]
fn an_error_names_its_cause_and_no_value() {
    assert_eq!(evaluate("status.phase == 'Up'"), Err(Error::Missing("`phase`".into())));
    assert_eq!(evaluate("other.phase == 'Up'"), Err(Error::Missing("`other`".into())));
    assert_eq!(evaluate("status.ready"), Err(Error::NotBoolean));
    assert_eq!(evaluate("spec.many.all(a, spec.many.all(b, a == b))"), Err(Error::TooCostly));
    for source in [
        "status[spec.password] == 1",
        "spec.password > 1",
        "int(spec.password) == 1",
        "spec.password + 1 == 2",
        "spec.nothing > 1",
        "'a'.matches(spec.password + '(')",
    ] {
        let error = evaluate(source).unwrap_err();
        assert!(!error.is_final() && !error.to_string().contains("hunter2"), "{source}: {error}");
    }
}

#[test]
fn only_free_names_are_variables() {
    let expression: Expression = "a.all(x, x == b.x && type(x) == string) && y".parse().unwrap();
    assert_eq!(Vec::from_iter(expression.variables()), ["a", "b", "y"]);
}

#[test]
fn what_is_malformed_or_too_large_is_refused() {
    let doubled = (0..6).fold("true".to_owned(), |inner, _| format!("[a + a].all(a, {inner})"));
    for (source, cause) in [
        ("status.ready = 1".to_owned(), "line 1, column 14"),
        (String::new(), "not valid CEL"),
        ("a.startswith('x')".to_owned(), "no function `startswith`"),
        ("a || ".repeat(500) + "a", "longer than 2048"),
        ("(".repeat(1000) + &")".repeat(1000), "not valid CEL"),
        ("[".repeat(2000), "not valid CEL"),
        ("a + ".repeat(400) + "a", "not valid CEL"),
        ("a ? b : ".repeat(200) + "a", "not valid CEL"),
        (format!("{}a{}{}", "[".repeat(20), ".b".repeat(20), "]".repeat(20)), "too deeply"),
        (doubled, "many times as large"),
        (format!("a{} == []", ".map(x, [x, x])".repeat(6)), "many times as large"),
        ("a.map(x, a) == []".to_owned(), "many times as large"),
    ] {
        let problem = source.parse::<Expression>().unwrap_err();
        assert!(problem.contains(cause), "{source}: {problem}");
    }
}

#[test]
fn no_jumble_of_tokens_panics() {
    const TOKENS: &str = "a b . .? ( ) [ ] { } , : ? + - ! == && in 1 -9223372036854775808 1u \
                          1e999 'é' b'x' '\\u00' .map(x, .all( has( x / % int( duration( é \n";
    let tokens: Vec<&str> = TOKENS.split(' ').collect();
    let input = json!({"a": [1, {"b": "c"}], "b": {"a": -1}});
    let mut dice = testing::Dice::seeded(1);
    let mut valid = 0;
    for _ in 0..5000 {
        let source: String = (0..1 + dice.below(7)).map(|_| *dice.pick(&tokens)).collect();
        if let Ok(expression) = source.parse::<Expression>() {
            expression.evaluate(input.as_object().unwrap()).ok();
            valid += 1;
        }
    }
    assert!(valid > 100, "{valid}");
}
