//! Juju's rules for names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A name that Juju would refuse, with the rule that it breaks.
#[derive(Debug, thiserror::Error)]
#[error("{name:?} is not a valid {kind}: {rule}")]
pub struct InvalidName {
    name: String,
    kind: &'static str,
    pub rule: &'static str,
}

fn require(
    ok: bool,
    name: &str,
    kind: &'static str,
    rule: &'static str,
) -> Result<(), InvalidName> {
    if ok {
        Ok(())
    } else {
        Err(InvalidName { name: name.chars().take(100).collect(), kind, rule })
    }
}

fn is_lowercase_word(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Checks a name for an instance or a new model. On Kubernetes a model's name is a namespace's,
/// which is where the limit and the ban on a final hyphen come from.
pub fn check_model(name: &str) -> Result<(), InvalidName> {
    let ok = (1..=63).contains(&name.len())
        && is_lowercase_word(name)
        && !name.starts_with('-')
        && !name.ends_with('-');
    let rule = "use 1 to 63 lower-case letters, digits and inner hyphens";
    require(ok, name, "name", rule)
}

/// Checks the name of a Helm release.
pub fn check_release(name: &str) -> Result<(), String> {
    let is_valid = name.len() <= 53 && name.split('.').all(|part| check_model(part).is_ok());
    is_valid.then_some(()).ok_or_else(|| {
        format!("{name:.100} is no release's name; use up to 53 lower-case letters, digits, dots and inner hyphens")
    })
}

/// Checks a cluster's name, which also names the cluster's Juju cloud.
pub fn check_cluster(name: &str) -> Result<(), InvalidName> {
    check_label(name, "cluster name")
}

pub fn check_cloud(name: &str) -> Result<(), InvalidName> {
    check_label(name, "cloud name")
}

pub fn check_controller(name: &str) -> Result<(), InvalidName> {
    check_label(name, "controller name")
}

pub fn check_repository(name: &str) -> Result<(), InvalidName> {
    check_label(name, "repository name")
}

pub fn check_credential(name: &str) -> Result<(), InvalidName> {
    let ok = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".@_+-".contains(&byte));
    require(ok, name, "credential name", "use letters, digits and .@_+- and start with a letter")
}

fn check_label(name: &str, kind: &'static str) -> Result<(), InvalidName> {
    let ok = name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let rule = "use 1 to 63 letters, digits, dots, hyphens and underscores, \
                and start with a letter or a digit";
    require(ok, name, kind, rule)
}

/// Checks an application's name. Charms' names follow the same rule.
pub fn check_application(name: &str) -> Result<(), InvalidName> {
    let ok = is_lowercase_word(name)
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.split('-').all(|part| part.contains(|c: char| c.is_ascii_lowercase()));
    let rule = "use lower-case letters, digits and hyphens; start with a letter, \
                and have a letter in each part between hyphens";
    require(ok, name, "application or charm name", rule)
}

/// Checks the name of an endpoint, such as the `out` in `db:out`.
pub fn check_endpoint(name: &str) -> Result<(), InvalidName> {
    let ok = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.split(['-', '_']).all(|part| !part.is_empty() && is_lowercase_word(part));
    let rule = "use lower-case letters, digits, and inner hyphens and underscores; \
                start with a letter";
    require(ok, name, "endpoint name", rule)
}

/// The application of a unit such as `db/0`.
pub fn application_of(unit: &str) -> Result<&str, InvalidName> {
    let (application, number) = unit.split_once('/').unwrap_or_default();
    let ok = check_application(application).is_ok()
        && number.parse::<u32>().is_ok_and(|parsed| parsed.to_string() == number);
    require(ok, unit, "unit name", "write APPLICATION/NUMBER, as in db/0").map(|()| application)
}

/// Checks the id of a machine such as `0`, or of a container such as `0/lxd/1`.
pub fn check_machine(id: &str) -> Result<(), InvalidName> {
    let is_number = |text: &str| text.parse::<u32>().is_ok_and(|parsed| parsed.to_string() == text);
    let ok = match id.splitn(4, '/').collect::<Vec<_>>()[..] {
        [host] => is_number(host),
        [host, "lxd" | "kvm", container] => is_number(host) && is_number(container),
        _ => false,
    };
    require(ok, id, "machine id", "write a number, or a container as in 0/lxd/1")
}

/// The machine that a container is on, or the machine itself.
pub fn host_of(id: &str) -> &str {
    id.split('/').next().unwrap_or(id)
}

/// Checks a host name or IP address. Juju writes it into the host's provisioning script.
pub fn check_host(host: &str) -> Result<(), InvalidName> {
    let is_name = host.len() <= 253 && is_plain_word(host) && !host.contains('_');
    let ok = is_name || host.parse::<std::net::IpAddr>().is_ok();
    require(ok, host, "host", "write a DNS name or an IP address, with no user, port or brackets")
}

pub fn check_cidr(cidr: &str) -> Result<(), InvalidName> {
    let (address, bits) = cidr.split_once('/').unwrap_or_default();
    let ok = match (address.parse::<std::net::IpAddr>(), bits.parse::<u8>()) {
        (Ok(address), Ok(bits)) => bits <= if address.is_ipv4() { 32 } else { 128 },
        _ => false,
    };
    require(ok, cidr, "CIDR", "write ADDRESS/BITS, as in 10.0.0.0/8")
}

/// Checks the name of an account on a host.
pub fn check_login(user: &str) -> Result<(), InvalidName> {
    let ok = user.len() <= 255 && user.splitn(2, '@').all(is_plain_word);
    require(ok, user, "user", "use letters, digits, dots, hyphens and underscores")
}

fn is_plain_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// Sorts machine `2` before `10`, and a machine before its containers.
pub fn machine_order(id: &str) -> Vec<(usize, &str)> {
    id.split('/').map(|part| (part.len(), part)).collect()
}

/// Sorts `db/2` before `db/10`.
pub fn unit_order(unit: &str) -> (&str, u64) {
    let (application, number) = unit.split_once('/').unwrap_or((unit, ""));
    (application, number.parse().unwrap_or_default())
}

/// The application of `APPLICATION/leader`.
pub fn led_by(name: &str) -> Option<&str> {
    name.strip_suffix("/leader")
}

/// Takes a unit's name, or `APPLICATION/leader`.
pub fn check_unit_or_leader(name: &str) -> Result<(), InvalidName> {
    led_by(name).map_or_else(|| application_of(name).map(drop), check_application)
}

/// Tells a machine's id from the name of a unit or an application.
pub fn is_machine(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_digit())
}

/// A model as callers write it: `name` or `owner/name`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelName {
    pub owner: Option<String>,
    pub name: String,
}

impl FromStr for ModelName {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let (owner, name) = text.split_once('/').map_or((None, text), |(o, n)| (Some(o), n));
        let ok = owner != Some("") && !name.is_empty() && is_lowercase_word(name);
        let rule = "write NAME or OWNER/NAME, with lower-case letters, digits and hyphens in NAME";
        require(ok, text, "model", rule)?;
        Ok(Self { owner: owner.map(str::to_owned), name: name.to_owned() })
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.owner {
            Some(owner) => write!(f, "{owner}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// An operating system and its version, written `ubuntu@24.04`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    pub name: String,
    pub channel: String,
}

impl Base {
    /// Juju writes the same channel as `22.04` and as `22.04/stable`.
    pub fn new(name: &str, channel: &str) -> Self {
        let channel = channel.strip_suffix("/stable").unwrap_or(channel);
        Self { name: name.to_owned(), channel: channel.to_owned() }
    }

    /// Ubuntu's long-term releases come in April of even years.
    pub fn is_long_term(&self) -> bool {
        let year = self.channel.strip_suffix(".04").and_then(|year| year.parse::<u32>().ok());
        self.name == "ubuntu" && year.is_some_and(|year| year % 2 == 0)
    }
}

impl FromStr for Base {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let (name, channel) = text.split_once('@').unwrap_or_default();
        let ok = !name.is_empty() && !channel.is_empty();
        require(ok, text, "base", "write NAME@VERSION, as in ubuntu@24.04")?;
        Ok(Self::new(name, channel))
    }
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.channel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn application_names_have_no_all_digit_part() {
        for good in ["db", "k8s-worker", "a-1b", "a1"] {
            assert!(check_application(good).is_ok(), "{good}");
        }
        for bad in ["", "vnf-1", "1a", "Db", "a--b", "a-", "a_b", "a/b"] {
            assert!(check_application(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn model_names_fit_a_kubernetes_namespace() {
        assert!(check_model("1-ns").is_ok());
        for bad in ["", "-a", "a-", "A", &"a".repeat(64)] {
            assert!(check_model(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn units_name_their_application() {
        assert_eq!(application_of("db/10").unwrap(), "db");
        for bad in ["db", "db/", "db/+1", "db/01", "db/leader", "/0"] {
            assert!(application_of(bad).is_err(), "{bad}");
        }
    }
}
