//! Puts a workload into a model: charms, applications, relations.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::plan::{Application, Charm, Provisions, Workload};
use crate::failure::{Failure, Reason};
use crate::formats::bundle::Endpoint;
use crate::formats::charm::Platform;
use crate::formats::names::Base;
use crate::formats::{fit, listing};
use crate::juju::status::Relation;
use crate::juju::{self, CharmOrigin, Deployment, Model};
use crate::operations::{Operation, Step, Update};
use crate::workflows::artifacts::Artifacts;
use crate::workflows::persistence::{persist, reconcile};
use crate::workflows::readiness::{Goal, Units};
use crate::workflows::redaction::Secrets;

const CONCURRENT_CHANGES: usize = 8;
const DEPLOYED: &str = "deployed";
const FIND_SUBORDINATES: &str = "find subordinates";

pub struct Deployer<'a> {
    pub operation: &'a Operation,
    pub model: &'a Arc<Model>,
    pub artifacts: &'a Artifacts,
    pub secrets: &'a Secrets,
}

/// A local charm that is on the controller, and what it is to run on.
struct Upload {
    url: String,
    base: Base,
    architecture: String,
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
            .map(|(name, wanted)| self.deploy_one(name, wanted, uploads.get(name.as_str())));
        concurrently(deployments.collect()).await?;

        if !workload.relations.is_empty() {
            self.say("adding relations".to_owned()).await;
            concurrently(workload.relations.iter().map(|ends| self.relate(ends)).collect()).await?;
        }
        self.operation.commit(Update::new().done(DEPLOYED, &())).await;
        Ok(())
    }

    /// Juju gives a Charmhub subordinate no units, whatever was asked, and does not say so.
    pub async fn excuse_subordinates(
        &self,
        workload: &Workload,
        goal: &mut Goal,
    ) -> Result<(), Failure> {
        let subordinates = match self.operation.step(FIND_SUBORDINATES) {
            Step::Done(found) => found,
            Step::Fresh | Step::Intended => {
                let found = self.store_subordinates(workload).await?;
                let warnings = found.iter().map(|name| {
                    format!(
                        "{name} is a subordinate, so it gets no units until it is related to \
                        a principal"
                    )
                });
                let update = warnings.fold(Update::new(), Update::warn);
                self.operation.commit(update.done(FIND_SUBORDINATES, &found)).await;
                found
            }
        };
        goal.units.extend(subordinates.into_iter().map(|name| (name, Units::AtLeast(0))));
        Ok(())
    }

    async fn store_subordinates(&self, workload: &Workload) -> Result<Vec<String>, Failure> {
        let status = persist(self.operation, || self.model.status()).await?;
        let mut found = Vec::new();
        for (name, wanted) in &workload.applications {
            if matches!(wanted.charm, Charm::Charmhub(_))
                && wanted.units > 0
                && let Some(deployed) =
                    status.applications.get(name).filter(|it| it.units.is_empty())
                && persist(self.operation, || self.model.charm_metadata(&deployed.charm))
                    .await?
                    .subordinate
            {
                found.push(name.clone());
            }
        }
        Ok(found)
    }

    /// By application. One at a time, since each is held in memory.
    async fn upload_charms<'w>(
        &self,
        workload: &'w Workload,
    ) -> Result<BTreeMap<&'w str, Upload>, Failure> {
        let mut uploads = BTreeMap::new();
        for (application, wanted) in &workload.applications {
            let Charm::Local { name, artifact, platforms } = &wanted.charm else { continue };
            let base = self.choose_base(application, wanted.base.as_ref(), platforms).await?;
            let constraints = &wanted.provisions.constraints;
            let preferred =
                persist(self.operation, || self.model.preferred_architecture(constraints)).await?;
            let architecture =
                fit::choose_architecture(platforms, &base, preferred.as_deref()).to_owned();
            let url = self.upload(name, artifact, &base).await?;
            uploads.insert(application.as_str(), Upload { url, base, architecture });
        }
        Ok(uploads)
    }

    async fn choose_base(
        &self,
        application: &str,
        asked: Option<&Base>,
        platforms: &[Platform],
    ) -> Result<Base, Failure> {
        let default = persist(self.operation, || self.model.default_base()).await?;
        if let Some(base) = fit::choose_base(platforms, asked.into_iter().chain(&default)) {
            return Ok(base.clone());
        }
        let (base, step) = (Base::new("ubuntu", "24.04"), format!("warn of {application}'s base"));
        if matches!(self.operation.step::<()>(&step), Step::Fresh) {
            let warning =
                format!("{application}'s charm names no base in manifest.yaml, so it gets {base}");
            self.operation.commit(Update::new().warn(warning).done(&step, &())).await;
        }
        Ok(base)
    }

    /// An upload whose answer is lost is sent again, which at worst leaves an unused revision.
    pub async fn upload(&self, name: &str, artifact: &str, base: &Base) -> Result<String, Failure> {
        let step = format!("upload {artifact} for {base}");
        if let Step::Done(url) = self.operation.step(&step) {
            return Ok(url);
        }
        self.say(format!("uploading charm {name}")).await;
        let zip = self.artifacts.content(artifact).await?;
        let uploaded = persist(self.operation, || {
            self.operation.shield(self.model.upload_charm(name, artifact, base, zip.clone()))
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
        upload: Option<&Upload>,
    ) -> Result<(), Failure> {
        let charm = match (&wanted.charm, upload) {
            (Charm::Charmhub(charm), _) => {
                CharmOrigin::Charmhub { charm, base: wanted.base.as_ref() }
            }
            (Charm::Local { .. }, Some(Upload { url, base, architecture })) => {
                CharmOrigin::Uploaded { url, base, architecture }
            }
            (Charm::Local { .. }, None) => {
                return Err(Reason::Internal.because(format!("{name}'s charm was not uploaded")));
            }
        };
        let Application { units, trust, ref options, .. } = *wanted;
        let Provisions { constraints, placement, storage, resources } = &wanted.provisions;
        let resources = &resources.read(self.artifacts).await?;
        let deployment = Deployment {
            application: name,
            charm,
            units,
            options,
            trust,
            constraints,
            placement,
            storage,
            resources,
        };

        let step = format!("deploy {name}");
        let look = || async {
            Ok(self.model.status().await?.applications.contains_key(name).then_some(()))
        };
        reconcile(self.operation, &step, look, || self.model.deploy(&deployment))
            .await
            .map_err(|error| self.failure(&step, error))?;
        persist(self.operation, || self.operation.shield(self.model.finish_deployment(&deployment)))
            .await
            .map_err(|error| self.failure(&format!("give {name} its resources"), error))
    }

    async fn relate(&self, ends: &[Endpoint; 2]) -> Result<(), Failure> {
        let step = format!("relate {} and {}", ends[0], ends[1]);
        // Only a relation that names both its endpoints can be told from another of the same pair.
        let is_it =
            |relation: &Relation| ends.iter().all(|end| end.name.is_some()) && relation.joins(ends);
        let look =
            || async { Ok(self.model.status().await?.relations.iter().any(is_it).then_some(())) };
        let act = || async { self.model.add_relation(ends, &[]).await.map(drop) };
        reconcile(self.operation, &step, look, act)
            .await
            .map_err(|error| self.failure(&step, error))
    }

    async fn say(&self, headline: String) {
        self.operation.commit(Update::new().headline(headline)).await;
    }

    pub fn failure(&self, doing: &str, error: juju::Error) -> Failure {
        Failure::from(self.secrets.scrub_error(error)).within(&format!("cannot {doing}: "))
    }
}

async fn concurrently(
    changes: Vec<impl Future<Output = Result<(), Failure>>>,
) -> Result<(), Failure> {
    stream::iter(changes).buffer_unordered(CONCURRENT_CHANGES).try_collect().await
}
