//! Decides which back end a request is for, and refuses the fields of the other.

use formats::archive::Archive;

use crate::api::Api;
use crate::failure::Failure;
use crate::inventory::artifacts::Content;
use crate::inventory::instances::chart::ChartInstance;
use crate::proto::{Source, source};

/// A request's field by name, with whether it is set.
pub type Given = (&'static str, bool);

impl Api {
    /// Whether a request that names an instance is for a chart's. `if_absent` decides for a name that
    /// no instance has.
    pub(super) async fn is_for_chart(
        &self,
        controller: &str,
        name: &str,
        if_absent: impl Future<Output = bool>,
    ) -> Result<bool, Failure> {
        let instances = &self.context.instances;
        if controller.is_empty() && instances.find_chart(name).await?.is_some() {
            return Ok(true);
        }
        Ok(!instances.has(controller, name).await? && if_absent.await)
    }

    /// The same for a request that has no source to go by.
    pub(super) async fn names_chart(&self, controller: &str, name: &str) -> Result<bool, Failure> {
        let is_known =
            controller.is_empty() && self.context.instances.find_chart(name).await?.is_some();
        Ok(is_known || self.has_only_charts(controller).await)
    }

    /// The chart's instance that a query names, or `None` if the query is for Juju.
    pub(super) async fn chart_named(
        &self,
        controller: &str,
        name: &str,
    ) -> Result<Option<ChartInstance>, Failure> {
        match self.names_chart(controller, name).await? {
            true => self.context.instances.chart(name).await.map(Some),
            false => Ok(None),
        }
    }

    /// Whether the caller has a cluster and no controller, and names none.
    pub(super) async fn has_only_charts(&self, controller: &str) -> bool {
        controller.is_empty()
            && self.context.controllers.names().is_empty()
            && self.context.clusters.list("", 1).await.is_ok_and(|found| !found.is_empty())
    }

    /// Whether a new instance would be a chart's. What the server would have to download is taken
    /// for a chart if the request has one of a chart's fields.
    pub(super) async fn is_chart_source(
        &self,
        source: Option<&Source>,
        of_charts: &[Given],
    ) -> bool {
        let content = match source.and_then(|source| source.kind.as_ref()) {
            Some(source::Kind::Chart(_)) => return true,
            Some(source::Kind::BundleYaml(_) | source::Kind::Charmhub(_)) => return false,
            Some(source::Kind::Archive(bytes)) if Archive::looks_like_one(bytes) => {
                Content::Inline(bytes.clone())
            }
            Some(source::Kind::Artifact(sha256)) => Content::Artifact(sha256.to_ascii_lowercase()),
            _ => return any(of_charts),
        };
        self.context.charts().is_chart(content).await.unwrap_or_else(|| any(of_charts))
    }
}

pub fn any(fields: &[Given]) -> bool {
    fields.iter().any(|(_, is_set)| *is_set)
}

pub fn refuse_for_charts(fields: &[Given]) -> Result<(), Failure> {
    refuse(fields, "it means nothing for a Helm chart; leave it out")
}

pub fn refuse_for_juju(fields: &[Given]) -> Result<(), Failure> {
    refuse(fields, "it is only for a Helm chart; leave it out")
}

fn refuse(fields: &[Given], problem: &str) -> Result<(), Failure> {
    let set = fields.iter().find(|(_, is_set)| *is_set);
    set.map_or(Ok(()), |(field, _)| Err(Failure::invalid_field(field, problem)))
}
