//! Plans a deployment or an update. A deployment is an update from nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tosca::{Output, Part};

use super::adaptors::Difference;
use super::record::Topology;
use super::translator::Translation;
use super::{SentTemplate, Topologies, record};
use crate::caller;
use crate::caller::Scope;
use crate::engine::Planned;
use crate::failure::{Failure, Reason};
use crate::redaction::Redactor;

pub struct DeployRequest {
    pub name: String,
    pub template: SentTemplate,
    /// An update leaves this empty, and keeps the topology's cluster.
    pub cluster: String,
    pub dry_run: bool,
    pub skip_wait: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub(super) before: Topology,
    pub(super) is_new: bool,
    pub(super) parts: BTreeMap<String, Part>,
    /// By adaptor, for those that found any.
    #[serde(default)]
    pub(super) differences: BTreeMap<String, Vec<Difference>>,
    pub(super) outputs: BTreeMap<String, Output>,
    pub(super) secrets: Vec<Value>,
    pub(super) warnings: Vec<String>,
    pub(super) dry_run: bool,
    pub(super) skip_wait: bool,
}

impl Plan {
    /// Locks the parts' claims for the operation. After that, the stored parts show who holds them.
    fn with_locks(self) -> Planned<Self> {
        let parts = self.parts.values().filter(|_| !self.dry_run);
        Planned::locking(parts.flat_map(|part| part.claims.clone()).collect::<Vec<_>>(), self)
    }
}

impl Topologies {
    pub async fn plan_deployment(
        &self,
        operation_id: &str,
        request: DeployRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let name = &request.name;
        if self.find(name).await?.is_some() {
            let message =
                format!("topology {name} exists already; update it, or choose another name");
            return Err(Reason::TopologyExists.because(message).in_field("name"));
        }
        let nothing = Topology::new(name.clone(), request.cluster.clone(), operation_id);
        let plan = Plan { is_new: true, ..self.plan(nothing, request).await? };
        let record = (!plan.dry_run).then(|| plan.before.record()).transpose()?;
        Ok(plan.with_locks().creating(record))
    }

    pub async fn plan_update(&self, request: DeployRequest) -> Result<Planned<Plan>, Failure> {
        Ok(self.plan(self.get(&request.name).await?, request).await?.with_locks())
    }

    /// Refuses objects outside the caller's namespaces, before any is read.
    pub(super) async fn authorise_reach(
        &self,
        topology: &Topology,
        translation: &Translation,
    ) -> Result<Vec<Scope>, Failure> {
        let (subject, mut all) = (self.subject(topology, Redactor::NONE), Vec::new());
        for (adaptor, part) in self.translator.pair(&translation.parts) {
            match adaptor.reach(&subject, part).await {
                Ok(scopes) => all.extend(scopes),
                // A dry run needs no cluster, and its check will say if anything else does.
                Err(_) if caller::may_use(&Scope::AnyNamespace) => all.push(Scope::AnyNamespace),
                Err(failure) => return Err(failure),
            }
        }
        all.iter().cloned().try_for_each(caller::authorise)?;
        Ok(all)
    }

    async fn plan(&self, mut before: Topology, request: DeployRequest) -> Result<Plan, Failure> {
        let DeployRequest { name, template, dry_run, skip_wait, cluster: _ } = request;
        let translation = self.read(&name, template).await?.if_valid()?;
        let parts = self.translator.pair(&translation.parts);
        parts.iter().try_for_each(|(adaptor, part)| adaptor.permit(part))?;
        // Record the cluster by name, since the default cluster may change later.
        if translation.parts.contains_key(record::KUBERNETES) || !before.cluster.is_empty() {
            before.cluster = self
                .clusters
                .describe(&before.cluster)
                .await
                .map_err(|failure| failure.in_field("cluster"))?
                .name;
        }
        before.scopes(translation.parts.keys()).into_iter().try_for_each(caller::authorise)?;
        let secrets = Redactor::among(&translation.secrets);
        let reach = self.authorise_reach(&before, &translation).await?;
        before.reach.extend(reach);
        self.require_unclaimed(&name, &translation.parts).await?;
        let mut warnings =
            Vec::from_iter(translation.findings.warnings.iter().map(ToString::to_string));
        let wanted = |adaptor: &str| translation.parts.get(adaptor);
        let differences =
            self.differences(&before, &secrets, wanted).await.unwrap_or_else(|failure| {
                warnings.push(
                    failure.within("cannot compare the live objects with the template: ").message,
                );
                BTreeMap::new()
            });
        for (adaptor, part) in parts {
            let name = adaptor.name();
            if !dry_run && (!before.has(name, part) || differences.contains_key(name)) {
                adaptor.check(&self.subject(&before, &secrets), part).await?;
            }
        }
        Ok(Plan {
            before,
            is_new: false,
            parts: translation.parts,
            differences,
            outputs: translation.outputs,
            secrets: translation.secrets,
            warnings,
            dry_run,
            skip_wait,
        })
    }
}
