//! TOSCA application description templates (ADTs), as MiCADO's users write them.
//!
//! `parse` makes a [`Template`] of an [`Upload`]. Each of the other modules translates the template
//! into one adaptor's [`Part`].

mod cloud_init;
mod compute;
pub mod kubernetes;
pub mod occopus;
mod parse;
pub mod policy_keeper;
pub mod security;
mod template;
pub mod terraform;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::parse::{Imports, Upload, parse};
pub use self::template::{Artifact, Node, Output, Policy, Requirement, Template, Types};

/// Where something was written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// A path in the upload, or an import's URL. It is empty for a value from the request itself.
    pub file: String,
    /// Zero if the line is not known.
    pub line: u64,
}

/// An error or a warning about a template. It never quotes a value, which may be a secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub place: Place,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

/// What every translation starts from.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub application: &'a str,
    pub template: &'a Template,
    pub upload: &'a Upload,
    /// The operator's templates by file name, such as `cloud_init_worker.yaml`.
    pub site: &'a BTreeMap<String, String>,
}

/// One adaptor's share of an application. It is stored, so undeploying needs no template.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    /// Generated files by path, such as `terraform/main.tf.json`. Callers may read these.
    pub files: BTreeMap<String, String>,
    /// Other data that the adaptor needs later. Callers never see it.
    pub private: BTreeMap<String, String>,
    /// Resources that only one application can hold at a time, such as `the secret db-password`.
    pub claims: BTreeSet<String>,
}

impl Findings {
    pub fn refuse(&mut self, place: &Place, message: impl ToString) {
        self.errors.push(Finding { place: place.clone(), message: message.to_string() });
    }

    pub fn warn(&mut self, place: &Place, message: impl ToString) {
        self.warnings.push(Finding { place: place.clone(), message: message.to_string() });
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place: Place { file, line }, message } = self;
        match (file.as_str(), line) {
            ("", _) => f.write_str(message),
            (file, 0) => write!(f, "{file}: {message}"),
            (file, line) => write!(f, "{file}, line {line}: {message}"),
        }
    }
}
