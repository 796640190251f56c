//! What the operator lets templates make.

use formats::listing;
use kubernetes::Collection;
use serde::Deserialize;
use tosca::kubernetes::{Manifest, privileges};

use crate::failure::{Failure, Reason};

const SECTION: &str = "topologies.adaptors.kubernetes";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    allow_cluster_scoped: bool,
    allow_privileged: bool,
    /// The namespaces that objects may name. An object that names none goes to the default
    /// namespace of the cluster's credentials.
    namespaces: Vec<String>,
    /// The kinds that the dry run skips.
    unchecked_kinds: Vec<String>,
}

impl Settings {
    /// The violations of these settings that can be seen without asking the cluster.
    pub(super) fn objections(&self, manifest: &Manifest) -> Vec<Failure> {
        let mut objections = Vec::new();
        if manifest.is("", "Node") {
            let message = format!("{manifest} is refused: no template may make or change a Node");
            objections.push(Reason::TemplateNotAllowed.because(message));
        }
        let privileges = privileges(manifest);
        if !self.allow_privileged && !privileges.is_empty() {
            let what = format!("{manifest} has {}", listing(privileges));
            objections.push(needs(&what, "allow_privileged"));
        }
        // Allow `default` for now. `permit_scope` checks it against the cluster's real default.
        objections.extend(self.permit_namespace(manifest, "default").err());
        objections
    }

    /// Refuses a cluster-scoped object or a namespace that the settings do not allow.
    pub(super) fn permit_scope(
        &self,
        manifest: &Manifest,
        collection: &Collection,
        default_namespace: &str,
    ) -> Result<(), Failure> {
        match collection.namespace {
            Some(_) => self.permit_namespace(manifest, default_namespace),
            None if self.allow_cluster_scoped => Ok(()),
            None => Err(needs(&format!("{manifest} is cluster-scoped"), "allow_cluster_scoped")),
        }
    }

    pub(super) fn checks(&self, manifest: &Manifest) -> bool {
        !self.unchecked_kinds.iter().any(|kind| kind.eq_ignore_ascii_case(manifest.kind()))
    }

    fn permit_namespace(&self, manifest: &Manifest, default: &str) -> Result<(), Failure> {
        match manifest.namespace() {
            Some(name)
                if name != default && !self.namespaces.iter().any(|allowed| allowed == name) =>
            {
                Err(Reason::TemplateNotAllowed.because(format!(
                    "{manifest} names a namespace; add {name} to `{SECTION}.namespaces` in the \
                     server's configuration"
                )))
            }
            _ => Ok(()),
        }
    }
}

fn needs(what: &str, setting: &str) -> Failure {
    Reason::TemplateNotAllowed
        .because(format!("{what}; set `{SECTION}.{setting}` in the server's configuration"))
}
