use charmline_client::json;
use charmline_client::values::{from_struct, to_struct};

#[test]
fn values_come_back_as_they_went() {
    let values = json!({"a": [1, -2, 0.5, 1e300, null], "b": {"c": true, "d": "7"}});
    assert_eq!(from_struct(&to_struct(values.clone()).unwrap()), values);
}

#[test]
fn integers_that_a_double_cannot_hold_go_as_text() {
    let edge = 1_i64 << 53;
    let sent = to_struct(json!({"n": [edge, edge + 1, -edge - 1, u64::MAX]})).unwrap();
    let expected = json!([edge, "9007199254740993", "-9007199254740993", "18446744073709551615"]);
    assert_eq!(from_struct(&sent)["n"], expected);
}
