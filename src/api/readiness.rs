//! `ReadinessService`.

use std::collections::BTreeMap;
use std::time::Duration;

use formats::names;
use kubernetes::Filter;
use kubernetes::health::{Criteria, WantedExpression, WantedField};
use tonic::{Request, Response, Status};

use super::fields::{InField, non_empty};
use super::streaming::Events;
use super::{Api, fields};
use crate::caller::{self, Role};
use crate::failure::Failure;
use crate::inventory::workloads::{Goal, Units};
use crate::proto;
use crate::proto::readiness_service_server::ReadinessService;
use crate::proto::{
    CheckRequest, CheckResponse, WaitForClusterRequest, WaitRequest, application_target, target,
};
use crate::readiness::{
    ApplicationCriteria, JujuCriteria, JujuTarget, ObjectTarget, Pattern, Target, Until,
};
use crate::workflows::waits::{Maker, NewCluster, Wait, WaitForCluster, WaitStep};

const MAX_TARGETS: usize = 1000;
/// Expressions and patterns are compiled as the request is read, and cost far more than targets.
const MAX_EXPRESSIONS: usize = 32;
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
    within_limits(steps.iter().flat_map(|step| &step.targets))?;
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
    within_limits(targets.iter())?;
    let target = |proto::Target { kind }| match kind
        .ok_or("each needs kubernetes or juju")
        .in_field("targets")?
    {
        target::Kind::Kubernetes(target) => objects(target).map(Target::Kubernetes),
        target::Kind::Juju(target) => applications(target).map(Target::Juju),
    };
    targets.into_iter().map(target).collect()
}

fn within_limits<'a>(
    targets: impl Iterator<Item = &'a proto::Target> + Clone,
) -> Result<(), Failure> {
    if !(1..=MAX_TARGETS).contains(&targets.clone().count()) {
        let problem = format!("give from 1 to {MAX_TARGETS} in all, and at least one in each step");
        return Err(Failure::invalid_field("targets", problem));
    }
    let expressions = targets.flat_map(|target| &target.kind).map(|kind| match kind {
        target::Kind::Kubernetes(target) => {
            target.conditions.iter().filter(|it| it.starts_with(WantedExpression::PREFIX)).count()
        }
        target::Kind::Juju(target) => {
            let patterns = target.applications.iter().filter(|it| !it.message.is_empty());
            target.expressions.len() + patterns.count()
        }
    });
    if expressions.sum::<usize>() > MAX_EXPRESSIONS {
        let problem =
            format!("give at most {MAX_EXPRESSIONS} expressions and message patterns in all");
        return Err(Failure::invalid_field("targets", problem));
    }
    Ok(())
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
    let is_plain = criteria.fields.is_empty()
        && criteria.expressions.is_empty()
        && criteria.revision.is_none();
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
        is_confined: false,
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
        } else if text.starts_with(WantedExpression::PREFIX) {
            let expression: WantedExpression = text.parse().in_field(CONDITIONS)?;
            // A series of expressions could spell out a password, one letter at a time.
            if expression.reads_settings() {
                let doing = "an expression that reads more than `status` and `metadata`";
                caller::current()?.require(Role::Operator, doing)?;
            }
            criteria.expressions.push(expression);
        } else {
            criteria.conditions.push(text.parse().in_field(CONDITIONS)?);
        }
    }
    Ok(criteria)
}

fn applications(target: proto::JujuTarget) -> Result<JujuTarget, Failure> {
    const APPLICATIONS: &str = "targets.juju.applications";
    let proto::JujuTarget { controller, model, applications, wait, whole_model, expressions } =
        target;
    let settings = fields::wait_settings(wait)?;
    if settings.skip {
        return Err(Failure::invalid_field(
            "targets.juju.wait.skip",
            "a wait cannot be skipped; leave the target out",
        ));
    }
    let expressions: Result<_, String> = expressions.iter().map(|text| text.parse()).collect();
    let expressions = expressions.in_field("targets.juju.expressions")?;
    let mut criteria = JujuCriteria { whole_model, expressions, ..JujuCriteria::default() };
    let mut units = BTreeMap::new();
    for proto::ApplicationTarget { name, count, accept, message } in applications {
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
        let accept = fields::workload_states("targets.juju.applications.accept", &accept)?;
        let message = non_empty(message).map(Pattern::try_from).transpose();
        let message = message.in_field("targets.juju.applications.message")?;
        if !accept.is_empty() || message.is_some() {
            criteria.applications.insert(name, ApplicationCriteria { accept, message });
        }
    }
    if units.is_empty() && criteria.is_empty() {
        return Err(Failure::invalid_field(
            APPLICATIONS,
            "name at least one, or ask for the whole model",
        ));
    }
    let goal = Goal { units, relations: Vec::new(), accept: settings.accept.clone() };
    Ok(JujuTarget::new(
        controller,
        model.parse().in_field("targets.juju.model")?,
        goal,
        criteria,
        settings,
    ))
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
