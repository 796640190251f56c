//! Labels and selectors, as Kubernetes writes them.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

pub const MAX_LABELS: usize = 64;

pub type Labels = BTreeMap<String, String>;

/// With no terms, it matches all.
#[derive(Default)]
pub struct Selector(Vec<Term>);

struct Term {
    key: String,
    /// With none, any value will do.
    values: Option<BTreeSet<String>>,
    is_negated: bool,
}

pub fn check(labels: &Labels) -> Result<(), String> {
    if labels.len() > MAX_LABELS {
        return Err(format!("there may be at most {MAX_LABELS} labels"));
    }
    labels.iter().try_for_each(|(key, value)| check_key(key).and(check_value(value)))
}

fn check_key(key: &str) -> Result<(), String> {
    let (domain, name) = key.split_once('/').unwrap_or(("x", key));
    if is_word(domain, 253) && is_word(name, 63) {
        return Ok(());
    }
    Err(format!("{key:?} is no label's key; write it as in `tier` or `example.org/tier`"))
}

fn check_value(value: &str) -> Result<(), String> {
    if value.is_empty() || is_word(value, 63) {
        return Ok(());
    }
    Err(format!(
        "{value:?} is no label's value; use up to 63 letters and digits, with inner -, _ and ."
    ))
}

fn is_word(text: &str, longest: usize) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || "-_.".contains(c))
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Term { key, values, is_negated }| {
            let fits = |value| values.as_ref().is_none_or(|values| values.contains(value));
            labels.get(key).is_some_and(fits) != *is_negated
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut is_in_set = false;
        let terms = text.split(|c| {
            is_in_set = c == '(' || is_in_set && c != ')';
            c == ',' && !is_in_set
        });
        terms
            .filter(|_| !text.trim().is_empty())
            .map(|it| it.trim().parse())
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl FromStr for Term {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let set = text.strip_suffix(')').and_then(|rest| rest.split_once('('));
        let set = set.and_then(|(head, values)| Some((head.trim_end().rsplit_once(' ')?, values)));
        let (key, values, is_negated) = match (set, text.split_once('=')) {
            (Some(((key, word @ ("in" | "notin")), values)), _) => {
                (key, Some(values), word == "notin")
            }
            (_, Some((key, value))) => match key.strip_suffix('!') {
                Some(key) => (key, Some(value), true),
                None => (key, Some(value.strip_prefix('=').unwrap_or(value)), false),
            },
            _ => (text.strip_prefix('!').unwrap_or(text), None, text.starts_with('!')),
        };
        let values: Option<BTreeSet<_>> =
            values.map(|all| all.split(',').map(|it| it.trim().to_owned()).collect());
        check_key(key.trim())?;
        values.iter().flatten().try_for_each(|value| check_value(value))?;
        Ok(Self { key: key.trim().to_owned(), values, is_negated })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_term_selects_as_in_kubernetes() {
        let labels = Labels::from([("a.b/tier".into(), "db".into()), ("team".into(), "x".into())]);
        let selects = |text: &str| text.parse::<Selector>().map(|it| it.matches(&labels));
        for text in [
            "",
            "team",
            "!old",
            "team = x",
            "team==x",
            "old!=x",
            "a.b/tier in (web, db),team notin (y)",
        ] {
            assert_eq!(selects(text), Ok(true), "{text}");
        }
        for text in
            ["old", "!team", "team=", "team!=x", "team,a.b/tier notin (web,db)", "old in (x)"]
        {
            assert_eq!(selects(text), Ok(false), "{text}");
        }
        for text in [",", "team=x y", "team in (x", "team among (x)", "!team=x", "a/b/c", "team>1"]
        {
            assert!(selects(text).is_err(), "{text}");
        }
    }
}
