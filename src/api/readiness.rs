//! `ReadinessService`.

use std::collections::BTreeMap;
use std::time::Duration;

use formats::names;
use kubernetes::Filter;
use kubernetes::health::{Criteria, WantedField};
use tonic::{Request, Response, Status};

use super::fields::{InField, non_empty};
use super::streaming::Events;
use super::{Api, fields};
use crate::failure::Failure;
use crate::inventory::workloads::{Goal, Units};
use crate::proto;
use crate::proto::readiness_service_server::ReadinessService;
use crate::proto::{
    CheckRequest, CheckResponse, WaitForClusterRequest, WaitRequest, application_target, target,
};
use crate::readiness::{JujuTarget, ObjectTarget, Target, Until};
use crate::workflows::waits::{Maker, NewCluster, Wait, WaitForCluster, WaitStep};

const MAX_TARGETS: usize = 1000;
const MAX_REVISION_BYTES: usize = 512;
const DEFAULT_NAMESPACE: &str = "managed-resources";
const DEFAULT_BOOTSTRAP_SUFFIX: &str = "-bstrp-fluxctrl";
const DEFAULT_STEP_TIMEOUT: Duration = Duration::from_secs(900);

#[tonic::async_trait]
impl ReadinessService for Api {
    type WaitStream = Events;
    type WaitForClusterStream = Events;

    async fn check(
        &self,
        request: Request<CheckRequest>,
    ) -> Result<Response<CheckResponse>, Status> {
        Ok(Response::new(
            self.context.readiness.check(targets(request.into_inner().targets)?).await?,
        ))
    }

    async fn wait(&self, request: Request<WaitRequest>) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<Wait, _>(request.options.take(), request, steps).await
    }

    async fn wait_for_cluster(
        &self,
        request: Request<WaitForClusterRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<WaitForCluster, _>(request.options.take(), request, new_cluster).await
    }
}

fn steps(request: WaitRequest) -> Result<Vec<WaitStep>, Failure> {
    let WaitRequest { targets: lone, mut steps, options: _ } = request;
    if steps.is_empty() {
        steps.push(proto::WaitStep { targets: lone, ..proto::WaitStep::default() });
    } else if !lone.is_empty() {
        return Err(Failure::invalid_field("targets", "give either targets or steps"));
    }
    within_limit(steps.iter().map(|step| step.targets.len()).sum())?;
    let step = |proto::WaitStep { name, targets: listed, timeout }| {
        Ok(WaitStep {
            name,
            targets: targets(listed)?,
            timeout: fields::limit("steps.timeout", timeout)?,
        })
    };
    steps.into_iter().map(step).collect()
}

fn targets(targets: Vec<proto::Target>) -> Result<Vec<Target>, Failure> {
    within_limit(targets.len())?;
    let target = |proto::Target { kind }| match kind
        .ok_or("each needs kubernetes or juju")
        .in_field("targets")?
    {
        target::Kind::Kubernetes(target) => objects(target).map(Target::Kubernetes),
        target::Kind::Juju(target) => applications(target).map(Target::Juju),
    };
    targets.into_iter().map(target).collect()
}

fn within_limit(targets: usize) -> Result<(), Failure> {
    let problem = || format!("give from 1 to {MAX_TARGETS} in all, and at least one in each step");
    (1..=MAX_TARGETS).contains(&targets).then_some(()).ok_or_else(problem).in_field("targets")
}

fn objects(target: proto::KubernetesTarget) -> Result<ObjectTarget, Failure> {
    const RESOURCE: &str = "targets.kubernetes.resource";
    let proto::KubernetesTarget {
        cluster,
        resource,
        namespace,
        selector,
        conditions,
        deleted,
        wait_while_failed,
        wait_while_suspended,
        exists,
        revision,
    } = target;
    let (kind, filter) = match (resource.split_once('/'), non_empty(selector)) {
        (Some((kind, name)), None) => (kind, Filter::name(name).in_field(RESOURCE)?),
        (None, Some(selector)) => {
            (&*resource, Filter::Labels(selector.parse().in_field("targets.kubernetes.selector")?))
        }
        _ => {
            return Err(Failure::invalid_field(
                RESOURCE,
                "write KIND/NAME, or else KIND with a selector",
            ));
        }
    };
    if kind.is_empty()
        || !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
    {
        return Err(Failure::invalid_field(
            RESOURCE,
            format!("{kind:?} is not a kind; write one as for kubectl, such as deploy"),
        ));
    }
    let criteria = criteria(&conditions, revision)?;
    let is_plain = criteria.fields.is_empty() && criteria.revision.is_none();
    let until = match (is_plain && conditions.is_empty(), deleted, exists) {
        (true, false, false) => Until::Ready,
        (true, true, false) => Until::Deleted,
        (true, false, true) => Until::Exists,
        (false, false, _) if is_plain => Until::Conditions(criteria.conditions),
        (false, false, _) => Until::Criteria(criteria),
        (_, true, _) => {
            let problem = "a deleted object has no conditions and no revision, and does not exist";
            return Err(Failure::invalid_field("targets.kubernetes.deleted", problem));
        }
    };
    let namespace = checked_namespace("targets.kubernetes.namespace", namespace)?;
    Ok(ObjectTarget {
        cluster,
        kinds: vec![kind.to_owned()],
        namespace,
        filter,
        until,
        wait_while_failed,
        wait_while_suspended,
    })
}

fn criteria(conditions: &[String], revision: String) -> Result<Criteria, Failure> {
    const CONDITIONS: &str = "targets.kubernetes.conditions";
    if revision.len() > MAX_REVISION_BYTES || revision.contains(char::is_whitespace) {
        let problem = "write one commit, digest, tag or version, with no space or line break";
        return Err(Failure::invalid_field("targets.kubernetes.revision", problem));
    }
    let mut criteria = Criteria { revision: non_empty(revision), ..Criteria::default() };
    for text in conditions {
        if text.starts_with(WantedField::PREFIX) {
            criteria.fields.push(text.parse().in_field(CONDITIONS)?);
        } else {
            criteria.conditions.push(text.parse().in_field(CONDITIONS)?);
        }
    }
    Ok(criteria)
}

fn applications(target: proto::JujuTarget) -> Result<JujuTarget, Failure> {
    const APPLICATIONS: &str = "targets.juju.applications";
    let proto::JujuTarget { controller, model, applications, wait } = target;
    let settings = fields::wait_settings(wait)?;
    if settings.skip {
        return Err(Failure::invalid_field(
            "targets.juju.wait.skip",
            "a wait cannot be skipped; leave the target out",
        ));
    }
    let mut units = BTreeMap::new();
    for proto::ApplicationTarget { name, count } in applications {
        names::check_application(&name).in_field(APPLICATIONS)?;
        let wanted = match count {
            None => Units::AtLeast(1),
            Some(application_target::Count::Units(count)) => Units::Exactly(count),
            Some(application_target::Count::MinReadyUnits(count @ 1..)) => Units::Ready(count),
            Some(_) => {
                return Err(Failure::invalid_field(
                    APPLICATIONS,
                    "min_ready_units must be 1 or more",
                ));
            }
        };
        if units.insert(name.clone(), wanted).is_some() {
            return Err(Failure::invalid_field(APPLICATIONS, format!("{name} is named twice")));
        }
    }
    if units.is_empty() {
        return Err(Failure::invalid_field(APPLICATIONS, "name at least one"));
    }
    let goal = Goal { units, relations: Vec::new(), accept: settings.accept.clone() };
    Ok(JujuTarget::new(controller, model.parse().in_field("targets.juju.model")?, goal, settings))
}

fn new_cluster(request: WaitForClusterRequest) -> Result<NewCluster, Failure> {
    let WaitForClusterRequest {
        cluster,
        name,
        cloud,
        skip_bootstrap,
        namespace,
        bootstrap_suffix,
        step_timeout,
        cluster_suffix,
        node_pool,
        options: _,
    } = request;
    let name = name.to_lowercase();
    if skip_bootstrap && !bootstrap_suffix.is_empty() {
        return Err(Failure::invalid_field(
            "bootstrap_suffix",
            "it has no use with skip_bootstrap",
        ));
    }
    let suffix = non_empty(bootstrap_suffix).unwrap_or_else(|| DEFAULT_BOOTSTRAP_SUFFIX.to_owned());
    Ok(NewCluster {
        cluster,
        name: Filter::name(&name).in_field("name")?,
        maker: maker(&name, &cloud.to_lowercase(), &cluster_suffix, node_pool)?,
        namespace: checked_namespace("namespace", namespace)?
            .unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned()),
        bootstrap: (!skip_bootstrap)
            .then(|| Filter::name(&(name + &suffix)))
            .transpose()
            .in_field("bootstrap_suffix")?,
        step_timeout: fields::limit("step_timeout", step_timeout)?.unwrap_or(DEFAULT_STEP_TIMEOUT),
    })
}

fn maker(name: &str, cloud: &str, cluster_suffix: &str, node_pool: bool) -> Result<Maker, Failure> {
    let named = |name: String| Filter::name(&name).in_field("name");
    match cloud {
        _ if node_pool && cloud != "gcp" => {
            Err(Failure::invalid_field("node_pool", "it is only for gcp"))
        }
        "kubevirt" if !cluster_suffix.is_empty() => {
            Err(Failure::invalid_field("cluster_suffix", "it has no use with kubevirt"))
        }
        "kubevirt" => Ok(Maker::KubeVirt {
            network: named(format!("{name}-cni"))?,
            add_ons: named(format!("{name}-postinstall"))?,
        }),
        _ => Ok(Maker::Crossplane {
            cloud: cloud.parse().in_field("cloud")?,
            cluster: Filter::name(&format!("{name}{cluster_suffix}")).in_field("cluster_suffix")?,
            node_pool: node_pool.then(|| named(format!("nodepool-{name}"))).transpose()?,
        }),
    }
}

/// Checks a namespace's name with the rule for model names, which is the same.
fn checked_namespace(field: &'static str, namespace: String) -> Result<Option<String>, Failure> {
    non_empty(namespace)
        .map(|name| names::check_model(&name).map(|()| name))
        .transpose()
        .in_field(field)
}
