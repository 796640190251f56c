//! Label selectors as kubectl's users write them. They are matched here as well as by the API
//! server, so that waits with different selectors can share one watch.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, SelectorExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector(kube::core::Selector);

impl Selector {
    pub fn everything() -> Self {
        Self(kube::core::Selector::default())
    }

    pub(super) fn labels_of(object: &Value) -> BTreeMap<String, String> {
        BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default()
    }

    pub(super) fn admits(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.matches(labels)
    }

    /// Reads a workload's `spec.selector`, or a Service's. An empty one selects nothing.
    pub fn of_spec(selector: &Value) -> Option<Self> {
        let selector: kube::core::Selector = match BTreeMap::<String, String>::deserialize(selector)
        {
            Ok(labels) => labels.into_iter().collect(),
            Err(_) => LabelSelector::deserialize(selector).ok()?.try_into().ok()?,
        };
        (!selector.selects_all()).then_some(Self(selector))
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let terms = text.split(|character| {
            in_set = character == '(' || in_set && character != ')';
            character == ',' && !in_set
        });
        let parse = |term: &str| {
            expression(term.trim()).ok_or_else(|| {
                format!(
                    "{term:?} is not one of key=value, key!=value, key in (a,b), key notin \
                    (a,b), key and !key"
                )
            })
        };
        terms.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn expression(term: &str) -> Option<Expression> {
    if let Some((head, set)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let values: BTreeSet<String> = set.split(',').map(value).collect::<Option<_>>()?;
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Some(Expression::In(key(name)?, values)),
            [name, "notin"] => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    Some(if let Some((name, wanted)) = term.split_once("!=") {
        Expression::NotEqual(key(name)?, value(wanted)?)
    } else if let Some((name, wanted)) = term.split_once("==").or_else(|| term.split_once('=')) {
        Expression::Equal(key(name)?, value(wanted)?)
    } else if let Some(name) = term.strip_prefix('!') {
        Expression::DoesNotExist(key(name)?)
    } else {
        Expression::Exists(key(term)?)
    })
}

fn key(text: &str) -> Option<String> {
    let valid = text
        .trim()
        .splitn(2, '/')
        .all(|part| value(part).is_some_and(|word| !word.is_empty() && word == part));
    valid.then(|| text.trim().to_owned())
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        .then(|| text.to_owned())
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_operator_matches_and_survives_being_stored() {
        let object = json!({"metadata": {"labels": {"app.example.com/name": "web", "tier": "a"}}});
        let matches = |text: &str| {
            text.parse::<Selector>()
                .unwrap()
                .to_string()
                .parse::<Selector>()
                .unwrap()
                .admits(&Selector::labels_of(&object))
        };
        for text in [
            "app.example.com/name=web",
            "tier == a, zone!=x",
            "tier in (a, b),!zone",
            "tier,zone notin (x)",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in ["tier=b", "tier notin (a,b)", "zone", "!tier", "tier=a,zone in (x)", "tier="] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["", "a,", "=b", "a=b=c", "a in b", "a in (b", "a>1", "a=b&watch=true", "a/b/c"]
        {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
