//! An application's configuration, checked against its charm's options.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use formats::charm::OptionType;
use formats::yaml;
use serde_json::{Map, Value};

use super::Code;
use crate::error::{Error, Result};

/// The options that travel among the charm's, but are Juju's own.
const TRUST: &str = "trust";
pub const EXTERNAL_HOSTNAME: &str = "juju-external-hostname";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// What the user set, without the charm's defaults.
    pub set: Map<String, Value>,
    pub trust: bool,
    pub external_hostname: Option<String>,
}

impl Options {
    /// `document` is YAML keyed by the application's name, and `texts` override it.
    pub fn changed(
        &self,
        code: &Code,
        application: &str,
        document: &str,
        texts: BTreeMap<String, String>,
    ) -> Result<Self> {
        let texts = texts.into_iter().map(|(name, text)| (name, text.into()));
        let mut given = section(document, application)?;
        given.extend(texts);
        self.with(code, given)
    }

    /// A null resets its option.
    pub fn with(&self, code: &Code, given: Map<String, Value>) -> Result<Self> {
        let mut options = self.clone();
        for (name, value) in given {
            match name.as_str() {
                TRUST => options.trust = convert(&name, OptionType::Boolean, value)? == true,
                EXTERNAL_HOSTNAME => {
                    let hostname = convert(&name, OptionType::String, value)?;
                    options.external_hostname = hostname.as_str().map(str::to_owned);
                }
                _ => match checked(code, &name, value)? {
                    Value::Null => drop(options.set.remove(&name)),
                    value => drop(options.set.insert(name, value)),
                },
            }
        }
        Ok(options)
    }

    /// The options without the values that the charm `code` has no option for.
    pub fn kept_by(&self, code: &Code) -> Self {
        let set = self.set.iter().filter_map(|(name, value)| {
            Some((name.clone(), checked(code, name, value.clone()).ok()?))
        });
        Self { set: set.collect(), ..self.clone() }
    }

    /// Every option that has a value, from the user or by default.
    pub fn effective(&self, code: &Code) -> Map<String, Value> {
        let declared = code.local().into_iter().flat_map(|charm| &charm.declared.options);
        let defaults = declared.map(|(name, option)| (name.clone(), option.default.clone()));
        defaults.filter(|(_, default)| !default.is_null()).chain(self.set.clone()).collect()
    }

    pub fn hash(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.set, self.trust, &self.external_hostname).hash(&mut hasher);
        hasher.finish()
    }

    pub fn type_name(kind: OptionType) -> &'static str {
        match kind {
            OptionType::String => "string",
            OptionType::Int => "int",
            OptionType::Float => "float",
            OptionType::Boolean => "boolean",
            OptionType::Secret => "secret",
        }
    }
}

fn checked(code: &Code, name: &str, value: Value) -> Result<Value> {
    match code.local().map(|charm| charm.declared.options.get(name)) {
        None => Ok(value),
        Some(Some(option)) => convert(name, option.kind, value),
        Some(None) => Err(Error::new(format!("unknown option {name:?}"))),
    }
}

fn section(document: &str, application: &str) -> Result<Map<String, Value>> {
    if document.is_empty() {
        return Ok(Map::new());
    }
    let mut sections: Map<String, Value> = yaml::juju::parse(document)
        .map_err(|error| Error::new(format!("cannot parse settings data: {error}")))?;
    match sections.remove(application) {
        Some(Value::Object(section)) => Ok(section),
        _ => Err(Error::new(format!("no settings found for {application:?}"))),
    }
}

/// Text is read as the option's type. Nothing else is converted, so 3 is no value for a string.
fn convert(name: &str, kind: OptionType, value: Value) -> Result<Value> {
    let converted = match (kind, &value) {
        (_, Value::Null)
        | (OptionType::String, Value::String(_))
        | (OptionType::Float, Value::Number(_))
        | (OptionType::Boolean, Value::Bool(_)) => Some(value.clone()),
        (OptionType::Int, Value::Number(number)) => number.as_i64().map(Value::from),
        (OptionType::Int, Value::String(text)) => text.parse::<i64>().ok().map(Value::from),
        (OptionType::Float, Value::String(text)) => text.parse::<f64>().ok().map(Value::from),
        (OptionType::Boolean, Value::String(text)) => match text.as_str() {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true.into()),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false.into()),
            _ => None,
        },
        (OptionType::Secret, Value::String(uri)) => {
            (uri.is_empty() || uri.starts_with("secret:")).then(|| value.clone())
        }
        _ => None,
    };
    converted.ok_or_else(|| {
        Error::new(format!("option {name:?} expected {}, got {value}", Options::type_name(kind)))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_text_is_converted() {
        assert_eq!(convert("n", OptionType::Int, json!("3")).unwrap(), 3);
        assert_eq!(convert("b", OptionType::Boolean, json!("True")).unwrap(), true);
        assert!(convert("n", OptionType::Int, json!(3.0)).is_err());
        assert!(convert("b", OptionType::Boolean, json!("yes")).is_err());
        let error = convert("s", OptionType::String, json!(3)).unwrap_err();
        assert_eq!(error.message, "option \"s\" expected string, got 3");
    }

    #[test]
    fn the_document_is_keyed_by_application_and_trust_is_set_apart() {
        let code = Code::Placeholder { name: "db".to_owned() };
        let parse = |document| Options::default().changed(&code, "db", document, BTreeMap::new());
        let options = parse("db: {trust: true, port: 1}").unwrap();
        assert!(options.trust);
        assert_eq!(Value::Object(options.set), json!({"port": 1}));
        assert_eq!(parse("port: 1").unwrap_err().message, "no settings found for \"db\"");
    }
}
