//! Small changes to a valid input, which reach far deeper into a parser than noise does.

use serde_json::{Value, json};

use super::Dice;

#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "\n", "\r\n", "\t", "  ", ": ", "- ", "? ", ",", "[", "]", "{", "}", "\"", "'", "#", "|", ">9",
    "&a ", "*a ", "<<: *a\n", "\n---\n", "\n...\n", "!!binary ", "!!int ", "!x ", "%TAG ", "~",
    "\\u0000", "\\ud800", "\0", "é", "\u{feff}", "\u{a0}", "💥", "/", "../", ":", "=", "@", "-1",
    "0x", "1e999", ".nan", "4294967296", "18446744073709551616", "PK\x01\x02",
];

pub fn bytes(dice: &mut Dice, valid: &[u8]) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    for _ in 0..=dice.below(3) {
        let start = dice.below(bytes.len() + 1);
        let end = bytes.len().min(start + 1 + dice.below(8));
        match dice.below(12) {
            0 => bytes.truncate(start),
            1 | 2 => drop(bytes.drain(start..end)),
            3 | 4 => bytes[start..end].fill(*dice.pick(&[0, 0x7f, 0xff, b'7'])),
            5..=7 => {
                bytes[start..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << dice.below(8))
            }
            8 => drop(bytes.splice(start..start, bytes[start..end].repeat(dice.below(500)))),
            _ => drop(bytes.splice(start..start, dice.pick(TOKENS).bytes())),
        }
    }
    bytes
}

pub fn text(dice: &mut Dice, valid: &str) -> String {
    String::from_utf8_lossy(&bytes(dice, valid.as_bytes())).into_owned()
}

/// Keeps the syntax sound, and changes a few of the values and keys.
pub fn tree(dice: &mut Dice, valid: &Value) -> Value {
    let mut tree = valid.clone();
    for _ in 0..=dice.below(3) {
        change_within(dice, &mut tree);
    }
    tree
}

fn change_within(dice: &mut Dice, value: &mut Value) {
    match value {
        Value::Object(members) if !members.is_empty() && !dice.one_in(12) => {
            let key = members.keys().nth(dice.below(members.len())).unwrap().clone();
            match dice.below(12) {
                0 => drop(members.remove(&key)),
                1 => drop(members.insert(text(dice, &key), members[&key].clone())),
                _ => change_within(dice, &mut members[&key]),
            }
        }
        Value::Array(items) if !items.is_empty() && !dice.one_in(12) => {
            let index = dice.below(items.len());
            match dice.below(12) {
                0 => drop(items.remove(index)),
                1 => items.push(items[index].clone()),
                _ => change_within(dice, &mut items[index]),
            }
        }
        Value::String(old) if !dice.one_in(3) => *old = text(dice, old),
        _ => {
            let odd =
                json!([null, true, 0, -1, 10_000, u32::MAX, u64::MAX, 1e300, "", [], {}, [[null]]]);
            *value = dice.pick(odd.as_array().unwrap()).clone();
        }
    }
}
