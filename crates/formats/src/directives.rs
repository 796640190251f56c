//! Where an application's units go, and what storage and devices each gets.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::constraints::mebibytes;

pub const CONTAINER_KINDS: [&str; 2] = ["lxd", "kvm"];

/// Where one unit goes, as `juju deploy --to` writes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnitPlacement {
    /// A machine or container that exists: `3` or `3/lxd/0`.
    Machine(String),
    /// A new container, on a machine that exists or on a new one: `lxd:3` or `lxd`.
    Container { kind: String, host: Option<String> },
    /// A new machine, placed by a provider directive such as `zone=a` or a MAAS node's name.
    Cloud(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StorageRequest {
    /// Empty for the model's default.
    pub pool: String,
    /// Zero for the charm's minimum.
    pub size_mib: u64,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceRequest {
    /// Such as `nvidia.com/gpu`.
    pub kind: String,
    pub count: u32,
    pub attributes: BTreeMap<String, String>,
}

impl UnitPlacement {
    /// The machine that must exist already.
    pub fn machine(&self) -> Option<&str> {
        match self {
            Self::Machine(id) => Some(id),
            Self::Container { host, .. } => host.as_deref(),
            Self::Cloud(_) => None,
        }
    }
}

impl FromStr for UnitPlacement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scope, host) = text.split_once(':').map_or((text, None), |(s, h)| (s, Some(h)));
        if is_machine(text) {
            Ok(Self::Machine(text.to_owned()))
        } else if CONTAINER_KINDS.contains(&scope) && host.is_none_or(is_machine) {
            Ok(Self::Container { kind: scope.to_owned(), host: host.map(str::to_owned) })
        } else if text.contains('=') || !text.is_empty() && !text.contains([':', '/', ' ']) {
            Ok(Self::Cloud(text.to_owned()))
        } else {
            Err(format!(
                "\"{text:.100}\" is not a placement; write a machine as in 3, a new container as \
                 in lxd:3, or the cloud's own words as in zone=a"
            ))
        }
    }
}

/// A pool, a size and a count in any order, each optional, as in `ebs,10G,2`.
impl FromStr for StorageRequest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write a pool, a size and a count, each at most once, as in ebs,10G,2";
        let (mut pool, mut size_mib, mut count) = (None, None, None);
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let is_repeated = if part.starts_with(|first: char| first.is_ascii_alphabetic()) {
                let is_name = part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
                pool.replace(is_name.then_some(part).ok_or(FORM)?).is_some()
            } else if part.ends_with(|last: char| last.is_ascii_digit()) {
                count.replace(part.parse().ok().filter(|&count| count > 0).ok_or(FORM)?).is_some()
            } else {
                let size = part.strip_suffix("iB").or(part.strip_suffix('B')).unwrap_or(part);
                let size = mebibytes(size).filter(|_| size.ends_with(char::is_alphabetic));
                size_mib.replace(size.ok_or(FORM)?).is_some()
            };
            if is_repeated {
                return Err(FORM);
            }
        }
        if (pool, size_mib, count) == (None, None, None) {
            return Err(FORM);
        }
        Ok(Self {
            pool: pool.unwrap_or_default().to_owned(),
            size_mib: size_mib.unwrap_or(0),
            count: count.unwrap_or(1),
        })
    }
}

impl FromStr for DeviceRequest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (count, kind, attributes) = match *text.split(',').collect::<Vec<_>>() {
                [kind] => ("1", kind, None),
                [count, kind] => (count, kind, None),
                [count, kind, attributes] => (count, kind, Some(attributes)),
                _ => return None,
            };
            let pairs = attributes.into_iter().flat_map(|all| all.split(';'));
            let pairs = pairs.map(|pair| pair.split_once('=').map(|(k, v)| (k.into(), v.into())));
            Some(Self {
                kind: Some(kind.trim()).filter(|kind| !kind.is_empty())?.to_owned(),
                count: count.trim().parse().ok().filter(|&count| count > 0)?,
                attributes: pairs.collect::<Option<_>>()?,
            })
        };
        parse().ok_or("write [COUNT,]TYPE[,KEY=VALUE;...], as in 2,nvidia.com/gpu")
    }
}

impl fmt::Display for StorageRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.pool.is_empty() {
            write!(f, "{},", self.pool)?;
        }
        if self.size_mib > 0 {
            write!(f, "{}M,", self.size_mib)?;
        }
        write!(f, "{}", self.count)
    }
}

impl fmt::Display for DeviceRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}", self.count, self.kind)?;
        let mut pairs = self.attributes.iter().enumerate();
        pairs.try_for_each(|(n, (key, value))| {
            write!(f, "{}{key}={value}", if n == 0 { ',' } else { ';' })
        })
    }
}

fn is_machine(text: &str) -> bool {
    let is_number = |part: &str| part.parse::<u32>().is_ok_and(|number| number.to_string() == part);
    match *text.split('/').collect::<Vec<_>>() {
        [id] => is_number(id),
        [host, kind, id] => is_number(host) && CONTAINER_KINDS.contains(&kind) && is_number(id),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placement_is_a_machine_a_container_or_the_clouds_words() {
        let parse = str::parse::<UnitPlacement>;
        assert_eq!(parse("3/lxd/0"), Ok(UnitPlacement::Machine("3/lxd/0".into())));
        assert_eq!(parse("lxd:3").unwrap().machine(), Some("3"));
        assert_eq!(parse("lxd"), Ok(UnitPlacement::Container { kind: "lxd".into(), host: None }));
        assert_eq!(parse("zone=a"), Ok(UnitPlacement::Cloud("zone=a".into())));
        for bad in ["", "lxd:", "lxd:db", "db/0", "docker:1"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }
}
