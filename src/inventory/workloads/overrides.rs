//! What requests have laid over a workload's source, kept so that a later one can carry it over.

use std::collections::BTreeMap;

use formats::bundle::Parameters;
use serde::{Deserialize, Serialize};

use crate::inventory::artifacts::KeptFile;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Overrides {
    pub overlays: Vec<KeptOverlay>,
    /// The files that the overlays name, by path.
    pub files: BTreeMap<String, KeptFile>,
    pub parameters: BTreeMap<String, Parameters>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeptOverlay {
    pub path: String,
    pub file: KeptFile,
}

impl Overrides {
    pub fn add_parameters(&mut self, later: BTreeMap<String, Parameters>) {
        for (name, Parameters { config, scale }) in later {
            let earlier = self.parameters.entry(name).or_default();
            earlier.config.extend(config);
            earlier.scale = scale.or(earlier.scale);
        }
    }

    /// Names the overlays and parameters that `later` lacks. A count is lost only where
    /// `is_counted` says that another takes its place.
    pub fn missing_from(&self, later: &Self, is_counted: impl Fn(&str) -> bool) -> Vec<String> {
        let mut missing = Vec::new();
        for (number, KeptOverlay { path, file }) in (1..).zip(&self.overlays) {
            let is_it =
                |new: &KeptOverlay| new.file == *file || !path.is_empty() && new.path == *path;
            if !later.overlays.iter().any(is_it) {
                let name = if path.is_empty() { number.to_string() } else { path.clone() };
                missing.push(format!("overlay {name}"));
            }
        }
        let nothing = Parameters::default();
        for (name, Parameters { config, scale }) in &self.parameters {
            let again = later.parameters.get(name).unwrap_or(&nothing);
            let keys = config.keys().filter(|key| !again.config.contains_key(*key));
            missing.extend(keys.map(|key| format!("{name}.{key}")));
            if scale.is_some() && again.scale.is_none() && is_counted(name) {
                missing.push(format!("the scale of {name}"));
            }
        }
        missing
    }
}
