//! Checks the requests that change a chart's instance, and makes their plans.

use formats::chart::values::{self, Values};
use formats::labels::{Labels, Selector};
use formats::listing;

use super::change::{Plan, Policy};
use super::history::{Depth, History};
use super::remote::Limits;
use super::rollout::{Content, Wanted};
use super::session::require_helm;
use super::{ChartSource, Charts, GivenValues};
use crate::caller::{self, Scope};
use crate::engine::Planned;
use crate::failure::{Failure, Reason};
use crate::inventory::instances::chart::{ChartInstance, ChartOptions, Note, Place};
use crate::inventory::instances::record::State;
use crate::inventory::instances::revision::{Kind, RevisionState};
use crate::proto::ClusterState;

/// A release's place as a request names it. An empty cluster or namespace means the default one.
pub struct PlaceRequest {
    pub name: String,
    pub cluster: String,
    pub namespace: String,
    pub release: String,
    pub labels: Labels,
}

pub struct InstallRequest {
    pub place: PlaceRequest,
    pub source: ChartSource,
    pub values: GivenValues,
    pub options: ChartOptions,
    pub policy: Policy,
}

/// What an upgrade and a rollback share.
pub struct ChangeRequest {
    pub name: String,
    pub expected_revision: Option<u32>,
    pub recover: bool,
    pub policy: Policy,
}

pub struct UpgradeRequest {
    pub common: ChangeRequest,
    /// Without a source, the values apply to the current revision.
    pub source: Option<ChartSource>,
    pub values: GivenValues,
    pub options: ChartOptions,
    pub keep_values: bool,
    /// Where to install, if there is no such instance.
    pub if_absent: Option<PlaceRequest>,
}

impl Charts<'_> {
    pub async fn plan_install(
        self,
        operation_id: &str,
        request: InstallRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let InstallRequest { place, source, values, options, policy } = request;
        let (instance, limits) =
            (self.new_instance(operation_id, place).await?, Limits::of_caller()?);
        require_helm(self.helm).await?;
        let place = &instance.place;
        let remote = self.remote(place, &limits, None).await?;
        if !remote.records().numbers().await?.is_empty() {
            let message =
                format!("there is a release {place} already; adopt it, or choose another name");
            return Err(Reason::ReleaseExists.because(message).in_field("release"));
        }
        let warnings = Vec::from_iter(values.warning());
        let content = Content::Install(values.over(Values::new()).await?);
        let archive = Some(self.keep(source, &options).await?);
        let wanted = Wanted { content, archive, options, follows: 0 };
        planned(Plan { instance, is_new: true, wanted, policy, limits, warnings })
    }

    pub async fn plan_upgrade(
        self,
        operation_id: &str,
        request: UpgradeRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let UpgradeRequest { common, source, values, mut options, keep_values, if_absent } =
            request;
        let (name, policy) = (&common.name, common.policy);
        if let Some(place) = if_absent
            && self.instances.find_chart(name).await?.is_none()
        {
            common.require_revision(0)?;
            let lack =
                || Failure::invalid_field("source", format!("{name} is absent, so it needs one"));
            let request =
                InstallRequest { place, source: source.ok_or_else(lack)?, values, options, policy };
            return self.plan_install(operation_id, request).await;
        }
        let (instance, history, limits) = self.observe(&common, Depth::Recent).await?;
        if policy.dry_run && history.latest().is_some_and(|latest| latest.release.is_pending()) {
            let message =
                "Helm renders no upgrade of a pending release, so there can be no dry run";
            return Err(Reason::ReleasePending.because(message).in_field("dry_run"));
        }
        let current = history.last_applied().or(history.latest());
        let earlier = current.map(|it| it.release.values.clone()).unwrap_or_default();
        let keeps = keep_values || source.is_none();
        if let Some(note) = instance.current().filter(|_| keeps) {
            options = options.over(&note.options);
        }
        let mut warnings =
            Vec::from_iter(values.warning().into_iter().chain(overtaken(&instance, &history)));
        let values = values.over(if keeps { earlier.clone() } else { Values::new() }).await?;
        let dropped = values::dropped(&earlier, &values);
        if !keeps && !dropped.is_empty() {
            let dropped = listing(dropped);
            warnings.push(format!(
                "this drops earlier values: {dropped}; `keep_parameters` carries them over"
            ));
        }
        let archive = match (source, current.and_then(|it| it.archive())) {
            (Some(source), _) => self.keep(source, &options).await?,
            (None, Some(archive)) => archive.to_owned(),
            (None, None) => {
                let problem = "another tool made the current revision, so the server does not have its \
                    chart; give that as the source, with `keep_parameters`";
                return Err(Failure::invalid_field("source", problem));
            }
        };
        let content = if history.calls_for_install() {
            Content::Install(values)
        } else {
            Content::Upgrade(values)
        };
        let wanted =
            Wanted { content, archive: Some(archive), options, follows: history.latest_number() };
        planned(Plan { instance, is_new: false, wanted, policy, limits, warnings })
    }

    pub async fn plan_rollback(
        self,
        request: ChangeRequest,
        revision: Option<u32>,
    ) -> Result<Planned<Plan>, Failure> {
        let (instance, history, limits) = self.observe(&request, Depth::All).await?;
        let wanted = Wanted::restoring(history.to_restore(revision)?, &history);
        let warnings = Vec::from_iter(overtaken(&instance, &history));
        planned(Plan { instance, is_new: false, wanted, policy: request.policy, limits, warnings })
    }

    /// The instance that stands for a release as it is. It needs no Helm, and changes nothing.
    pub async fn adopted(
        self,
        operation_id: &str,
        request: PlaceRequest,
    ) -> Result<ChartInstance, Failure> {
        let (instance, limits) =
            (self.new_instance(operation_id, request).await?, Limits::of_caller()?);
        let remote = self.remote(&instance.place, &limits, None).await?;
        let history = remote.history(&instance, Depth::Recent).await?;
        let Some(latest) = history.latest() else {
            let Place { cluster, namespace, release } = &instance.place;
            let known = remote.cluster.revision_numbers(Some(namespace), None).await?;
            let known = listing(known.into_keys().map(|(_, name)| name));
            let message = format!(
                "namespace {namespace} of cluster {cluster} has no release {release} (it has: {known})"
            );
            return Err(Reason::ReleaseNotFound.because(message).in_field("release"));
        };
        remote.left_by(&history.0, &[]).await?;
        let note = history.last_applied().map(|applied| Note {
            number: applied.number(),
            begun: applied.release.info.last_deployed.clone(),
            kind: Kind::Adopt,
            state: RevisionState::Applied,
            operation_id: operation_id.to_owned(),
            is_undo: false,
            chart: applied.release.chart.metadata.clone(),
            archive: None,
            options: ChartOptions::default(),
        });
        Ok(ChartInstance {
            state: if latest.is_applied() { State::Installed } else { State::Failed },
            adopted: true,
            revision: note.as_ref().map_or(0, |note| note.number),
            notes: Vec::from_iter(note),
            ..instance.clone()
        })
    }

    /// Refuses a name or a release that is taken.
    pub async fn require_free(self, instance: &ChartInstance) -> Result<(), Failure> {
        self.instances.require_name_free_for_chart(&instance.name).await?;
        let (place, any) = (&instance.place, Selector::default());
        let neighbours =
            caller::as_server(self.instances.charts(Some(&place.cluster), &any, "", u32::MAX));
        let Some(other) = neighbours.await?.into_iter().find(|other| other.place == *place) else {
            return Ok(());
        };
        let is_usable = caller::may_use(&Scope::Chart(other.name.clone()));
        let owner = if is_usable { &other.name } else { "of another caller" };
        let message = format!("release {place} belongs to instance {owner}");
        Err(Reason::ReleaseExists.because(message).in_field("release"))
    }

    async fn new_instance(
        self,
        operation_id: &str,
        request: PlaceRequest,
    ) -> Result<ChartInstance, Failure> {
        let PlaceRequest { name, cluster, mut namespace, release, labels } = request;
        let handle = self.clusters.get(&cluster).await?;
        let cluster = self.clusters.describe(&cluster).await?;
        if cluster.state() == ClusterState::Removing {
            return Err(
                Reason::ClusterInUse.because(format!("cluster {} is being removed", cluster.name))
            );
        }
        if namespace.is_empty() {
            namespace = handle.default_namespace().to_owned();
        }
        caller::authorise(Scope::Namespace(namespace.clone()))
            .map_err(|it| it.in_field("namespace"))?;
        let place = Place { cluster: cluster.name, namespace, release };
        let instance = ChartInstance::new(name, place, labels, operation_id);
        self.require_free(&instance).await?;
        Ok(instance)
    }

    async fn observe(
        self,
        request: &ChangeRequest,
        depth: Depth,
    ) -> Result<(ChartInstance, History, Limits), Failure> {
        let (instance, limits) = (self.instances.chart(&request.name).await?, Limits::of_caller()?);
        request.require_revision(instance.revision)?;
        if instance.state == State::Uninstalling {
            let message =
                format!("instance {} is partly uninstalled; uninstall it again", instance.name);
            return Err(Reason::ChangeNotPossible.because(message));
        }
        require_helm(self.helm).await?;
        let remote = self.remote(&instance.place, &limits, None).await?;
        let history = remote.history(&instance, depth).await?;
        if !request.recover {
            history.refuse_if_pending("recover")?;
        }
        if !limits.allow(None) {
            // The change may have to remove any of these.
            remote.left_by(&history.0, &[]).await?;
        }
        Ok((instance, history, limits))
    }
}

impl ChangeRequest {
    fn require_revision(&self, current: u32) -> Result<(), Failure> {
        let Some(expected) = self.expected_revision.filter(|expected| *expected != current) else {
            return Ok(());
        };
        let message = format!(
            "instance {} is at revision {current}, and not {expected}; look at it again",
            self.name
        );
        Err(Reason::RevisionMismatch
            .because(message)
            .in_field("expected_revision")
            .with("revision", current))
    }
}

fn overtaken(instance: &ChartInstance, history: &History) -> Option<String> {
    let other =
        history.last_applied().filter(|it| it.note.is_none() && it.number() > instance.revision)?;
    Some(format!("another tool made revision {}, which this replaces", other.number()))
}

fn planned(plan: Plan) -> Result<Planned<Plan>, Failure> {
    if plan.policy.dry_run {
        return Ok(plan.into());
    }
    let record = plan.is_new.then(|| plan.instance.record()).transpose()?;
    Ok(Planned::locking([plan.instance.place.lock()], plan).creating(record))
}
