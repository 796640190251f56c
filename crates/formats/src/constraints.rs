//! Juju's constraints, as in `cores=2 mem=4G`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::listing;

/// What a machine or a pod must offer. It serialises as Juju's wire object, with sizes in MiB.
///
/// A name with no value, as in `mem=`, is kept: it overrides the model's own constraint with none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Constraints(pub Map<String, Value>);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidConstraints(String);

#[derive(Clone, Copy)]
enum Kind {
    Count,
    Flag,
    List,
    OneOf(&'static [&'static str]),
    Size,
    Text,
}

const KINDS: &[(&str, Kind)] = &[
    ("allocate-public-ip", Kind::Flag),
    ("arch", Kind::OneOf(&["amd64", "arm64", "ppc64el", "riscv64", "s390x"])),
    ("container", Kind::OneOf(&["kvm", "lxd", "none"])),
    ("cores", Kind::Count),
    ("cpu-power", Kind::Count),
    ("image-id", Kind::Text),
    ("instance-role", Kind::Text),
    ("instance-type", Kind::Text),
    ("mem", Kind::Size),
    ("root-disk", Kind::Size),
    ("root-disk-source", Kind::Text),
    ("spaces", Kind::List),
    ("tags", Kind::List),
    ("virt-type", Kind::Text),
    ("zones", Kind::List),
];

impl Constraints {
    /// The constraints that Juju's copy has otherwise. It may add an architecture, and may drop a
    /// name that has no value.
    pub fn differences_in(&self, copy: &Self) -> Vec<String> {
        let is_set = |value: &&Value| {
            !value.is_null() && **value != 0 && **value != "" && **value != Value::Array(Vec::new())
        };
        let names = self
            .0
            .keys()
            .chain(copy.0.keys().filter(|name| *name != "arch" && !self.0.contains_key(*name)));
        let differing = names
            .filter(|name| self.0.get(*name).filter(is_set) != copy.0.get(*name).filter(is_set));
        differing.map(|name| format!("the change of {name}")).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// As `juju` writes them, which reads back the same.
impl fmt::Display for Constraints {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text =
            |value: &Value| value.as_str().map_or(value.to_string(), |it| it.replace(' ', "\\ "));
        let term = |(name, value): (&String, &Value)| {
            let is_size =
                KINDS.iter().any(|(known, kind)| known == name && matches!(kind, Kind::Size));
            let value = match value {
                Value::Null => return None,
                Value::Array(items) => Vec::from_iter(items.iter().map(text)).join(","),
                _ if *value == 0 => String::new(),
                _ if is_size => format!("{value}M"),
                _ => text(value),
            };
            Some(format!("{name}={value}"))
        };
        f.write_str(&Vec::from_iter(self.0.iter().filter_map(term)).join(" "))
    }
}

impl FromStr for Constraints {
    type Err = InvalidConstraints;

    fn from_str(text: &str) -> Result<Self, InvalidConstraints> {
        let mut constraints = Map::new();
        // A backslash keeps a space inside a value, such as a zone's name.
        for term in text.replace("\\ ", "\0").split_whitespace() {
            let (name, value) = parse_term(&term.replace('\0', " ")).map_err(InvalidConstraints)?;
            if constraints.insert(name.to_owned(), value).is_some() {
                return Err(InvalidConstraints(format!("{name} is given twice")));
            }
        }
        Ok(Self(constraints))
    }
}

fn parse_term(term: &str) -> Result<(&'static str, Value), String> {
    let (name, value) = term
        .split_once('=')
        .ok_or_else(|| format!("\"{term:.100}\" must be written NAME=VALUE, as in mem=4G"))?;
    let name = if name == "cpu-cores" { "cores" } else { name };
    let &(name, kind) = KINDS.iter().find(|(known, _)| *known == name).ok_or_else(|| {
        let known = listing(KINDS.iter().map(|(name, _)| name));
        format!("there is no constraint \"{name:.100}\" (there are: {known})")
    })?;
    let value = kind.parse(value).map_err(|wanted| format!("{name} must be {wanted}"))?;
    Ok((name, value))
}

impl Kind {
    /// Parses a constraint's value. An error describes the expected form.
    fn parse(self, text: &str) -> Result<Value, String> {
        Ok(match self {
            Self::Count | Self::Size if text.is_empty() => 0.into(),
            Self::Count => text.parse::<u64>().or(Err("a whole number"))?.into(),
            Self::Size => mebibytes(text).ok_or("a number, with M, G, T or P or in MiB")?.into(),
            Self::Flag => text.parse::<bool>().or(Err("true or false"))?.into(),
            Self::List => text.split(',').filter(|item| !item.is_empty()).collect(),
            Self::OneOf(choices) if !text.is_empty() && !choices.contains(&text) => {
                return Err(format!("one of {}", listing(choices)));
            }
            Self::OneOf(_) | Self::Text => text.into(),
        })
    }
}

/// Reads a size such as `512`, `512M` or `1.5G`, rounding up.
pub fn mebibytes(text: &str) -> Option<u64> {
    const LARGEST: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let mut scaled = (0..).zip(['M', 'G', 'T', 'P']);
    let (number, power) = scaled
        .find_map(|(power, suffix)| Some((text.strip_suffix(suffix)?, power)))
        .unwrap_or((text, 0));
    let size = (number.parse::<f64>().ok()? * 1024_f64.powi(power)).ceil();
    (size.is_sign_positive() && size < LARGEST).then_some(size as u64)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn are_written_as_they_are_read() {
        let text = r"allocate-public-ip=true cores=2 mem=1536M root-disk= zones=a,far\ b";
        assert_eq!(text.parse::<Constraints>().unwrap().to_string(), text);
    }

    #[test]
    fn become_jujus_wire_object() {
        let text =
            r" cpu-cores=2 mem=1.5G root-disk= arch=arm64 zones=a,far\ b allocate-public-ip=true";
        assert_eq!(
            json!(text.parse::<Constraints>().unwrap()),
            json!({"cores": 2, "mem": 1536, "root-disk": 0, "arch": "arm64",
                   "zones": ["a", "far b"], "allocate-public-ip": true})
        );
        assert!("".parse::<Constraints>().unwrap().is_empty());
    }

    #[test]
    fn errors_name_the_constraint() {
        for (text, problem) in [
            ("mem", "NAME=VALUE"),
            ("memory=4G", "no constraint \"memory\""),
            ("mem=4GB", "mem must be"),
            ("mem=-0.1", "mem must be"),
            ("mem=NaN", "mem must be"),
            ("mem=infG", "mem must be"),
            ("cores=1.5", "whole number"),
            ("arch=x86_64", "one of amd64"),
            ("cores=1 cpu-cores=2", "cores is given twice"),
        ] {
            let error = text.parse::<Constraints>().unwrap_err().to_string();
            assert!(error.contains(problem), "{text}: {error}");
        }
    }
}
