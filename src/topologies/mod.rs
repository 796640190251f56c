//! TOSCA applications.
//!
//! `translator` turns a template into a part for each of the `adaptors`. `deploy` checks the parts,
//! and `rollout` and `undeploy` apply and remove them in order. `record` stores each part before it
//! is deployed, so that a failed deployment can be undeployed.

mod adaptors;
mod deploy;
mod imports;
mod queries;
mod record;
mod rollout;
mod translator;
mod undeploy;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};
use store::Store;
use tosca::Upload;

use self::adaptors::Subject;
pub use self::deploy::{DeployRequest, Plan};
use self::record::Topology;
pub use self::record::claim;
pub use self::rollout::Rollout;
use self::translator::Translation;
pub use self::translator::Translator;
use crate::caller::Scope;
use crate::failure::{Failure, Reason};
use crate::inventory::artifacts::{Artifacts, Content};
use crate::inventory::clusters::Clusters;
use crate::redaction::Redactor;

/// All of a template's files are in memory while it is read.
const MAX_UPLOAD_BYTES: usize = 64 << 20;

/// The `topologies` section of the configuration.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A JSON or YAML map from an import's URL to a file beside it.
    pub import_map: Option<PathBuf>,
    /// The URLs under which imports may be downloaded.
    pub import_prefixes: Vec<String>,
    /// A folder of the operator's templates.
    pub site: Option<PathBuf>,
    pub adaptors: adaptors::Settings,
}

pub struct Topologies {
    store: Store,
    artifacts: Artifacts,
    clusters: Arc<Clusters>,
    translator: Arc<Translator>,
}

/// A template as a request gives it.
pub struct SentTemplate {
    pub main: Content,
    pub files: BTreeMap<String, Content>,
    pub inputs: Map<String, Value>,
}

impl Settings {
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.import_map.iter_mut().chain(&mut self.site).chain(self.adaptors.paths())
    }
}

impl Topologies {
    pub fn new(
        store: Store,
        artifacts: Artifacts,
        clusters: Arc<Clusters>,
        translator: Translator,
    ) -> Self {
        Self { artifacts, store, clusters, translator: translator.into() }
    }

    async fn read(&self, name: &str, template: SentTemplate) -> Result<Translation, Failure> {
        let SentTemplate { main, files: sent, inputs } = template;
        let mut size = 0;
        for content in sent.values().chain([&main]) {
            size += content.size(&self.artifacts).await?;
        }
        if size > MAX_UPLOAD_BYTES as u64 {
            let message = format!(
                "the template's files exceed the limit of {} MiB in all",
                MAX_UPLOAD_BYTES >> 20
            );
            return Err(Reason::LimitExceeded.because(message));
        }
        let (main, mut files) = (main.bytes(&self.artifacts).await?, BTreeMap::new());
        for (path, content) in sent {
            files.insert(path, content.bytes(&self.artifacts).await?);
        }
        let (translator, name) = (self.translator.clone(), name.to_owned());
        let translate =
            move || translator.translate(&name, &Upload::new("the template", main, files), inputs);
        Ok(tokio::task::spawn_blocking(translate).await?)
    }

    fn subject<'a>(&'a self, topology: &'a Topology, secrets: &'a Redactor) -> Subject<'a> {
        Subject {
            name: &topology.name,
            cluster: &topology.cluster,
            clusters: &self.clusters,
            store: &self.store,
            secrets,
            is_confined: !topology.reach.contains(&Scope::AnyNamespace),
        }
    }
}
