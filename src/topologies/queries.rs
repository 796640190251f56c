//! The calls that change nothing.

use std::collections::BTreeMap;

use tosca::{Finding, Part};

use super::adaptors::Difference;
use super::record::{self, State, Topology};
use super::{SentTemplate, Topologies};
use crate::caller::{Role, Scope};
use crate::failure::{Code, Failure};
use crate::proto::TemplateFinding;
use crate::redaction::Redactor;
use crate::{caller, proto};

impl Topologies {
    pub async fn describe(&self, name: &str, with_drift: bool) -> Result<proto::Topology, Failure> {
        let topology = self.get(name).await?;
        let mut view = self.view(&topology);
        // Objects that an operation is still changing have not drifted.
        if with_drift && matches!(topology.state, State::Deployed | State::Failed) {
            let latest = |adaptor: &str| topology.shares.get(adaptor)?.parts.last();
            let secrets = Redactor::among(&topology.secrets);
            match self.differences(&topology, &secrets, latest).await {
                Ok(found) => view.drift = found.values().flatten().map(Into::into).collect(),
                Err(failure) => view.drift_error = failure.message,
            }
        }
        // An output may repeat a secret input.
        let may_read = caller::current()?.role >= Role::Operator;
        Ok(proto::Topology { outputs: view.outputs.filter(|_| may_read), ..view })
    }

    /// What bringing each adaptor to its `wanted` part would change, by adaptor.
    pub(super) async fn differences<'a>(
        &self,
        topology: &Topology,
        secrets: &Redactor,
        wanted: impl Fn(&str) -> Option<&'a Part>,
    ) -> Result<BTreeMap<String, Vec<Difference>>, Failure> {
        let (subject, mut all) = (self.subject(topology, secrets), BTreeMap::new());
        for adaptor in &self.translator.adaptors {
            let name = adaptor.name();
            let before = topology.shares.get(name).map_or(&[][..], |share| &share.parts);
            all.insert(name.to_owned(), adaptor.differences(&subject, before, wanted(name)).await?);
        }
        all.retain(|_, found| !found.is_empty());
        Ok(all)
    }

    /// Lists the topologies that the caller may see and whose names sort after `after`.
    pub async fn list(&self, after: &str, limit: u32) -> Result<Vec<proto::Topology>, Failure> {
        let caller = caller::current()?;
        let is_limited =
            caller.clusters.is_some() || caller.controllers.is_some() || caller.is_tenant();
        let mut all = self.stored(after, if is_limited { u32::MAX } else { limit }).await?;
        all.retain(|topology| topology.scopes([]).iter().all(caller::may_use));
        all.truncate(limit as usize);
        Ok(all
            .iter()
            .map(|topology| proto::Topology { outputs: None, ..self.view(topology) })
            .collect())
    }

    pub async fn query(&self, name: &str) -> Result<proto::QueryTopologyResponse, Failure> {
        let topology = self.get(name).await?;
        let secrets = Redactor::among(&topology.secrets);
        let mut response = proto::QueryTopologyResponse::default();
        for (adaptor, share) in self.translator.pair(&topology.shares) {
            let Some(part) = share.parts.last() else { continue };
            let report = adaptor.query(&self.subject(&topology, &secrets), part).await?;
            response.nodes.extend(report.nodes);
            response.services.extend(report.services);
        }
        Ok(response)
    }

    pub async fn translate(
        &self,
        name: &str,
        template: SentTemplate,
    ) -> Result<proto::TranslateTopologyResponse, Failure> {
        let translation = self.read(name, template).await?.if_valid()?;
        Ok(proto::TranslateTopologyResponse {
            files: translation.files,
            warnings: views(translation.findings.warnings),
        })
    }

    pub async fn validate(
        &self,
        name: String,
        template: SentTemplate,
        cluster: String,
        offline: bool,
    ) -> Result<proto::ValidateTopologyResponse, Failure> {
        record::authorise(&name)?;
        let mut translation = self.read(&name, template).await?;
        let mut errors = views(std::mem::take(&mut translation.findings.errors));
        if errors.is_empty() {
            let existing = self.find(&name).await?.filter(|_| cluster.is_empty());
            let topology = existing.unwrap_or_else(|| Topology::new(name, cluster, ""));
            if caller::current()?.is_tenant() {
                if translation.parts.keys().any(|adaptor| adaptor != record::KUBERNETES) {
                    caller::authorise(Scope::Server)?;
                }
                self.authorise_reach(&topology, &translation).await?;
            }
            let secrets = Redactor::among(&translation.secrets);
            let mut verdicts =
                vec![self.require_unclaimed(&topology.name, &translation.parts).await];
            for (adaptor, part) in self.translator.pair(&translation.parts) {
                verdicts.push(match adaptor.permit(part) {
                    Ok(()) if !offline => {
                        adaptor.check(&self.subject(&topology, &secrets), part).await
                    }
                    verdict => verdict,
                });
            }
            for failure in verdicts.into_iter().filter_map(Result::err) {
                // Other errors, such as an outage, say nothing about the template's validity.
                if !matches!(
                    failure.reason.code(),
                    Code::InvalidArgument | Code::FailedPrecondition
                ) {
                    return Err(failure);
                }
                errors.push(TemplateFinding { message: failure.message, ..Default::default() });
            }
        }
        Ok(proto::ValidateTopologyResponse {
            valid: errors.is_empty(),
            errors,
            warnings: views(translation.findings.warnings),
        })
    }
}

fn views(findings: Vec<Finding>) -> Vec<TemplateFinding> {
    let view = |Finding { place, message }| TemplateFinding {
        file: place.file,
        line: place.line.try_into().unwrap_or_default(),
        message,
    };
    findings.into_iter().map(view).collect()
}
