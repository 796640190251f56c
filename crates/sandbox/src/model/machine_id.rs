//! A machine's name: `3`, or `3/lxd/0` for a container on it.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// Sorts each host just before its containers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MachineId {
    pub(super) number: u32,
    pub(super) container: Option<(ContainerKind, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ContainerKind {
    Kvm,
    Lxd,
}

impl MachineId {
    /// The machine that a container is on.
    pub fn host(self) -> Option<Self> {
        self.container.map(|_| Self { container: None, ..self })
    }

    pub fn container_kind(self) -> Option<ContainerKind> {
        self.container.map(|(kind, _)| kind)
    }

    /// As tags and host names write it: `3-lxd-0`.
    pub fn hyphenated(self) -> String {
        self.to_string().replace('/', "-")
    }
}

impl ContainerKind {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Kvm, Self::Lxd].into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Kvm => "kvm",
            Self::Lxd => "lxd",
        }
    }
}

impl fmt::Display for MachineId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.container {
            Some((kind, index)) => write!(formatter, "{}/{}/{index}", self.number, kind.name()),
            None => write!(formatter, "{}", self.number),
        }
    }
}

/// An id of any other form names nothing.
impl FromStr for MachineId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (number, container) = match *text.split('/').collect::<Vec<_>>() {
                [number] => (number, None),
                [number, kind, index] => {
                    (number, Some((ContainerKind::named(kind)?, index.parse().ok()?)))
                }
                _ => return None,
            };
            Some(Self { number: number.parse().ok()?, container })
        };
        parse().ok_or_else(|| Error::not_found(format!("machine {text}")))
    }
}
