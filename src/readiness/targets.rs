//! Validates, observes and checks targets, whether Juju applications or Kubernetes objects.

use std::sync::Arc;
use std::time::Duration;

use formats::names::ModelName;
use futures::StreamExt;
use futures::future::try_join_all;
use kubernetes::Resolution;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::applications::Tracker;
use super::{
    JujuCriteria, ObjectTarget, Observations, Site, Subjects, Until, WaitSettings, objects,
    together,
};
use crate::caller::{self, Scope};
use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::clusters::Clusters;
use crate::inventory::controllers::Controllers;
use crate::inventory::workloads::Goal;
use crate::proto::{CheckResponse, progress};
use crate::redaction::Redactor;

/// The timeout for validating a kind. If the API server is slower, the wait reports any problem.
const VALIDATION_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Readiness {
    pub controllers: Arc<Controllers>,
    pub clusters: Arc<Clusters>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Kubernetes(ObjectTarget),
    Juju(JujuTarget),
}

#[derive(Serialize, Deserialize)]
pub struct JujuTarget {
    controller: String,
    model: ModelName,
    /// Empty until the target has been validated.
    model_uuid: String,
    goal: Aim,
    settings: WaitSettings,
}

/// A goal with criteria is stored so that older replicas cannot read it, and leave it to others.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Aim {
    Plain(Goal),
    Refined { base: Goal, criteria: JujuCriteria },
}

impl JujuTarget {
    pub fn new(
        controller: String,
        model: ModelName,
        goal: Goal,
        criteria: JujuCriteria,
        settings: WaitSettings,
    ) -> Self {
        let goal = if criteria.is_empty() {
            Aim::Plain(goal)
        } else {
            Aim::Refined { base: goal, criteria }
        };
        Self { controller, model, model_uuid: String::new(), goal, settings }
    }
}

impl Readiness {
    pub async fn check(&self, mut targets: Vec<Target>) -> Result<CheckResponse, Failure> {
        let first_observations = targets.iter_mut().map(|target| async move {
            self.validate(target).await?;
            if let Target::Juju(target) = target {
                target.settings.settle = Duration::ZERO;
            }
            self.observations(target).await?.next().await.transpose()
        });
        let mut response = CheckResponse::default();
        for observation in
            try_join_all(first_observations.collect::<Vec<_>>()).await?.into_iter().flatten()
        {
            if let Some(failure) = observation.outage {
                return Err(failure);
            }
            response.outstanding.extend(observation.outstanding);
            let (Subjects::All(subjects) | Subjects::Changed { present: subjects, .. }) =
                observation.subjects;
            for detail in subjects.into_iter().filter_map(|it| Arc::unwrap_or_clone(it).detail) {
                match detail {
                    progress::Detail::Object(object) => response.objects.push(*object),
                    progress::Detail::Unit(unit) => response.units.push(*unit),
                    _ => {}
                }
            }
        }
        response.ready = response.outstanding.is_empty();
        Ok(response)
    }

    /// Waits until all targets are ready at the same time. `label` begins each headline.
    pub async fn wait(
        &self,
        operation: &Operation,
        label: &str,
        targets: &[Target],
    ) -> Result<(), Failure> {
        let mut observations = Vec::new();
        for target in targets {
            observations.push(self.observations(target).await?);
        }
        if !label.is_empty() {
            operation.commit(Update::new().headline(format!("{label}reading its targets"))).await;
        }
        together::wait(operation, label, observations)
            .await
            .map_err(|failure| failure.within(label))
    }

    /// Refuses a target that could never be met, and pins down what its names mean now.
    pub async fn validate(&self, target: &mut Target) -> Result<(), Failure> {
        match target {
            Target::Juju(target) => {
                let controller = &self.controllers.get(&target.controller)?;
                let models = controller.models_for_waiter().await?;
                target.model_uuid = self
                    .controllers
                    .find_model_among(controller, &models, &target.model)
                    .await?
                    .uuid;
                controller.name().clone_into(&mut target.controller);
            }
            Target::Kubernetes(target) => self.validate_kinds(target).await?,
        }
        Ok(())
    }

    async fn validate_kinds(&self, target: &mut ObjectTarget) -> Result<(), Failure> {
        let cluster = self.clusters.get(&target.cluster).await?;
        let namespace = target.namespace.as_deref().unwrap_or(cluster.default_namespace());
        caller::authorise(Scope::Namespace(namespace.to_owned()))?;
        target.is_confined = !caller::may_use(&Scope::AnyNamespace);
        if !target.is_confined {
            // Its objects or its diagnosis may be outside that namespace.
            caller::authorise(Scope::AnyNamespace)?;
        }
        // A misspelt kind has no objects either, so a wait for deletion must know its kind.
        let must_be_served = matches!(target.until, Until::Deleted);
        for spelling in &target.kinds {
            let resolution = cluster.resolve(spelling, Instant::now());
            let resolution = if must_be_served {
                Ok(resolution.await)
            } else {
                timeout(VALIDATION_TIMEOUT, resolution).await
            };
            match resolution {
                Ok(Ok(Resolution::Ambiguous(candidates))) => {
                    return Err(objects::ambiguous(spelling, candidates));
                }
                Ok(Ok(Resolution::NotServed)) if must_be_served => {
                    let message = format!(
                        "the cluster does not serve {spelling:?}; check its spelling with \
                         `kubectl api-resources`"
                    );
                    return Err(Reason::KindNotServed.because(message));
                }
                Ok(Err(error)) if must_be_served || !error.is_transient() => {
                    return Err(error.into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) async fn observations<'a>(
        &self,
        target: &'a Target,
    ) -> Result<Observations<'a>, Failure> {
        Ok(match target {
            Target::Kubernetes(target) => {
                let cluster = self.clusters.get(&target.cluster).await?;
                let rules = self.clusters.health_rules.clone();
                objects::observations(
                    Site {
                        cluster,
                        rules,
                        redactor: Arc::default(),
                        is_confined: target.is_confined,
                    },
                    target,
                )
            }
            Target::Juju(JujuTarget { controller, model, model_uuid, goal, settings }) => {
                let found = self.controllers.get(controller)?.model(model_uuid);
                let (goal, criteria) = match goal {
                    Aim::Plain(goal) => (goal, JujuCriteria::NONE),
                    Aim::Refined { base, criteria } => (base, criteria),
                };
                Tracker::new(&found, goal, criteria, settings, Redactor::NONE, format!("{model}:"))
                    .observations()
            }
        })
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Juju(target) => write!(f, "model {}", target.model),
            Self::Kubernetes(ObjectTarget { kinds, filter, .. }) => {
                write!(f, "{}{filter}", kinds.join(" or "))
            }
        }
    }
}
