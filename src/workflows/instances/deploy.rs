//! Puts a workload into a model that this operation made: charms, applications, relations.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::plan::{Application, Charm, Workload};
use crate::failure::Failure;
use crate::formats::bundle::Endpoint;
use crate::formats::names::Base;
use crate::formats::{fit, listing};
use crate::juju::status::Relation;
use crate::juju::{self, CharmOrigin, Deployment, Model, Refusal};
use crate::operations::{Operation, Step, Update};
use crate::workflows::artifacts::Artifacts;
use crate::workflows::persistence::{persist, reconcile};
use crate::workflows::redaction::Secrets;

const CONCURRENT_CHANGES: usize = 8;
const DEPLOYED: &str = "deployed";

pub struct Deployer<'a> {
    pub operation: &'a Operation,
    pub model: &'a Arc<Model>,
    pub artifacts: &'a Artifacts,
    pub secrets: &'a Secrets,
}

/// What deploying local charms needs from the controller.
#[derive(Default)]
struct Uploads<'a> {
    /// Charm URLs by artifact.
    urls: BTreeMap<&'a str, String>,
    default_base: Option<Base>,
}

impl Deployer<'_> {
    pub async fn deploy(&self, workload: &Workload) -> Result<(), Failure> {
        if let Step::Done(()) = self.operation.step(DEPLOYED) {
            return Ok(());
        }
        let uploads = self.upload_charms(workload).await?;

        self.say(format!("deploying {}", listing(workload.applications.keys()))).await;
        let deployments = workload
            .applications
            .iter()
            .map(|(name, wanted)| self.deploy_one(name, wanted, &uploads));
        concurrently(deployments.collect()).await?;

        if !workload.relations.is_empty() {
            self.say("adding relations".to_owned()).await;
            concurrently(workload.relations.iter().map(|ends| self.relate(ends)).collect()).await?;
        }
        self.operation.commit(Update::new().done(DEPLOYED, &())).await;
        Ok(())
    }

    /// One at a time, since each is held in memory.
    async fn upload_charms<'w>(&self, workload: &'w Workload) -> Result<Uploads<'w>, Failure> {
        let mut uploads = Uploads::default();
        for application in workload.applications.values() {
            if let Charm::Local { name, artifact, .. } = &application.charm {
                uploads.urls.insert(artifact, self.upload(name, artifact).await?);
            }
        }
        if !uploads.urls.is_empty() {
            let setting = persist(self.operation, || self.model.setting("default-base")).await?;
            uploads.default_base = setting.and_then(|base| base.parse().ok());
        }
        Ok(uploads)
    }

    /// An upload whose answer is lost is sent again, which at worst leaves an unused revision.
    async fn upload(&self, name: &str, artifact: &str) -> Result<String, Failure> {
        let step = format!("upload {artifact}");
        if let Step::Done(url) = self.operation.step(&step) {
            return Ok(url);
        }
        self.say(format!("uploading charm {name}")).await;
        let zip = self.artifacts.content(artifact).await?;
        let uploaded = persist(self.operation, || {
            self.operation.shield(self.model.upload_charm(name, artifact, zip.clone()))
        })
        .await;
        let url = uploaded.map_err(|error| self.failure(&format!("upload charm {name}"), error))?;
        self.operation.commit(Update::new().done(&step, &url)).await;
        self.operation.heard();
        Ok(url)
    }

    async fn deploy_one(
        &self,
        name: &str,
        wanted: &Application,
        uploads: &Uploads<'_>,
    ) -> Result<(), Failure> {
        let step = format!("deploy {name}");
        // For a charm that names no base, in a model that has no default.
        let newest_long_term = Base::new("ubuntu", "24.04");
        let charm = match &wanted.charm {
            Charm::Charmhub(charm) => CharmOrigin::Charmhub { charm, base: wanted.base.as_ref() },
            Charm::Local { artifact, platforms, .. } => {
                let chosen =
                    fit::choose_base(platforms, wanted.base.iter().chain(&uploads.default_base));
                let base = chosen.unwrap_or(&newest_long_term);
                if chosen.is_none() && matches!(self.operation.step::<()>(&step), Step::Fresh) {
                    let warning =
                        format!("{name}'s charm names no base in manifest.yaml, so it gets {base}");
                    self.operation.commit(Update::new().warn(warning)).await;
                }
                let url = uploads.urls.get(artifact.as_str()).map_or("", String::as_str);
                CharmOrigin::Uploaded {
                    url,
                    base,
                    architecture: fit::choose_architecture(platforms, base),
                }
            }
        };
        let Application { units, trust, ref options, .. } = *wanted;
        let deployment = Deployment { application: name, charm, units, options, trust };

        let look = || async {
            Ok(self.model.status().await?.applications.contains_key(name).then_some(()))
        };
        let act = || async { unless_present(self.model.deploy(&deployment).await) };
        reconcile(self.operation, &step, look, act)
            .await
            .map_err(|error| self.failure(&step, error))
    }

    async fn relate(&self, ends: &[Endpoint; 2]) -> Result<(), Failure> {
        let step = format!("relate {} and {}", ends[0], ends[1]);
        // Only a relation that names both its endpoints can be told from another of the same pair.
        let is_it =
            |relation: &Relation| ends.iter().all(|end| end.name.is_some()) && relation.joins(ends);
        let look =
            || async { Ok(self.model.status().await?.relations.iter().any(is_it).then_some(())) };
        let act = || async {
            unless_present(self.model.relate(ends.each_ref().map(Endpoint::to_string)).await)
        };
        reconcile(self.operation, &step, look, act)
            .await
            .map_err(|error| self.failure(&step, error))
    }

    async fn say(&self, headline: String) {
        self.operation.commit(Update::new().headline(headline)).await;
    }

    fn failure(&self, doing: &str, error: juju::Error) -> Failure {
        Failure::from(self.secrets.scrub_error(error)).within(&format!("cannot {doing}: "))
    }
}

/// The model is this operation's own, so what exists in it already is an earlier try's work.
fn unless_present(change: Result<(), juju::Error>) -> Result<(), juju::Error> {
    change.or_else(|error| if error.is(Refusal::is_already_exists) { Ok(()) } else { Err(error) })
}

async fn concurrently(
    changes: Vec<impl Future<Output = Result<(), Failure>>>,
) -> Result<(), Failure> {
    stream::iter(changes).buffer_unordered(CONCURRENT_CHANGES).try_collect().await
}
