//! What can be read of a chart's instance, and of a cluster's releases. None of it needs Helm.

use formats::chart::release::Release;
use formats::labels::Selector;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kubernetes::health::{Health, Verdict};
use kubernetes::releases::Records;

use super::history::{Depth, History, Revision};
use super::remote::{self, Limits, Placed, READS_AT_ONCE, Remote};
use super::{Charts, differences};
use crate::caller::{self, Scope};
use crate::failure::{Failure, Reason};
use crate::inventory::instances::Stored;
use crate::inventory::instances::chart::{ChartInstance, version};
use crate::inventory::instances::revision::RevisionState;
use crate::proto::{
    self, Change, GetInstanceStatusResponse, GetRevisionResponse, KubernetesService, ObjectStatus,
};
use crate::readiness::Until;
use crate::views;

/// A release by its namespace and name, with the number of its latest revision.
pub type Found = ((String, String), u32);

impl Charts<'_> {
    pub async fn status(
        self,
        instance: &ChartInstance,
        with_drift: bool,
    ) -> Result<GetInstanceStatusResponse, Failure> {
        let (began, limits) = (Timestamp::now(), Limits::of_caller()?);
        let remote = self.remote(&instance.place, &limits, None).await?;
        let history = remote.history(instance, Depth::Recent).await?;
        let mut status =
            GetInstanceStatusResponse { instance: Some(instance.view()), ..Default::default() };
        let busy = self.instances.busy_reason(instance).await?;
        let standing = history.in_effect().filter(|it| !it.release.is(Release::UNINSTALLED));
        status.outstanding.extend(busy.or_else(|| match standing {
            None => Some(format!("release {}: absent", instance.place)),
            Some(it) if it.is_applied() => None,
            Some(it) if it.release.is_pending() => {
                Some(format!("revision {}: {}", it.number(), it.release.info.status))
            }
            Some(it) => Some(format!("revision {}: not seen to succeed", it.number())),
        }));
        if let Some(revision) = standing {
            let note = revision.note.as_ref().or(instance.current());
            let no_wait_for = note.map_or(&[][..], |note| &note.options.no_wait_for);
            let (objects, redactor) =
                (remote.objects_of(revision).await?, revision.redactor().await?);
            let reads =
                Vec::from_iter(objects.iter().map(|placed| judge(&remote, placed, no_wait_for)));
            let judged: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
            for (placed, (mut object, counts)) in objects.iter().zip(judged) {
                object.message = redactor.scrub(&object.message);
                if counts && object.verdict() != proto::Verdict::Ready {
                    status.outstanding.push(format!("{}: {}", placed.object, object.message));
                }
                status.objects.push(object);
            }
        }
        status.ready = status.outstanding.is_empty();
        self.instances.note_readiness(instance, &status.outstanding, began).await;
        if with_drift && instance.revision > 0 && standing.is_some() {
            match drift(&remote, instance, &history).await {
                Ok(drift) => status.drift = drift,
                Err(failure) => status.drift_error = failure.message,
            }
        }
        Ok(status)
    }

    /// Oldest first.
    pub async fn revisions(
        self,
        instance: &ChartInstance,
    ) -> Result<Vec<proto::Revision>, Failure> {
        let (history, mut views) = (self.history(instance, Depth::All).await?, Vec::new());
        for revision in &history.0 {
            views.push(described(instance, &history, revision).await?);
        }
        Ok(views)
    }

    /// Zero means the current revision, or the latest if none was applied.
    pub async fn revision(
        self,
        instance: &ChartInstance,
        number: u32,
    ) -> Result<GetRevisionResponse, Failure> {
        let history = self.history(instance, Depth::All).await?;
        let number = [number, instance.revision]
            .into_iter()
            .find(|it| *it > 0)
            .unwrap_or(history.latest_number());
        let found =
            history.0.iter().find(|revision| revision.number() == number).ok_or_else(|| {
                let known = formats::listing(
                    history.0.iter().map(|revision| revision.number().to_string()),
                );
                let message =
                    format!("instance {} has no such revision (it has: {known})", instance.name);
                Reason::RevisionNotFound.because(message).in_field("revision")
            })?;
        let objects = found.objects().await?.into_iter().map(|object| object.without_secrets());
        Ok(GetRevisionResponse {
            revision: Some(described(instance, &history, found).await?),
            values: Some(proto::to_struct(found.release.values.clone())),
            objects: objects
                .filter_map(|it| serde_json::from_value(it).ok())
                .map(proto::to_struct)
                .collect(),
            notes: found.release.info.notes.clone(),
            ..Default::default()
        })
    }

    pub async fn services(
        self,
        instance: &ChartInstance,
    ) -> Result<Vec<KubernetesService>, Failure> {
        let (history, place) = (self.history(instance, Depth::Recent).await?, &instance.place);
        let Some(revision) = history.in_effect() else { return Ok(Vec::new()) };
        let objects = revision.objects().await?;
        let own = Vec::from_iter(objects.iter().filter(|object| object.is("", "Service")));
        let mut services = Vec::new();
        for namespace in std::collections::BTreeSet::from_iter(
            own.iter().map(|it| it.namespace(&place.namespace)),
        ) {
            formats::names::check_model(namespace).map_err(super::source::invalid)?;
            let is_own = |service: &KubernetesService| {
                own.iter().any(|it| {
                    it.name() == service.name && it.namespace(&place.namespace) == namespace
                })
            };
            services.extend(
                self.clusters.services(&place.cluster, namespace).await?.into_iter().filter(is_own),
            );
        }
        Ok(services)
    }

    /// The releases in the namespaces that the caller may use.
    pub async fn find_releases(
        self,
        cluster: &str,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<Vec<Found>, Failure> {
        let handle = self.clusters.get(cluster).await?;
        if let Some(namespace) = namespace {
            caller::authorise(Scope::Namespace(namespace.to_owned()))
                .map_err(|it| it.in_field("namespace"))?;
        }
        let all = handle.revision_numbers(namespace, name).await?.into_iter();
        let usable =
            all.filter(|((namespace, _), _)| caller::may_use(&Scope::Namespace(namespace.clone())));
        Ok(usable.filter_map(|(release, numbers)| Some((release, *numbers.last()?))).collect())
    }

    pub async fn describe_releases(
        self,
        cluster: &str,
        found: Vec<Found>,
    ) -> Result<Vec<proto::Release>, Failure> {
        let (handle, cluster) =
            (&self.clusters.get(cluster).await?, self.clusters.describe(cluster).await?.name);
        let instances =
            &self.instances.charts(Some(&cluster), &Selector::default(), "", u32::MAX).await?;
        let describe = |((namespace, name), revision): Found| async move {
            let owner = instances
                .iter()
                .find(|it| it.place.namespace == namespace && it.place.release == name);
            let read = Records { cluster: handle, namespace: &namespace, name: &name }
                .read(revision)
                .await;
            let instance = owner.map(|it| it.name.clone()).unwrap_or_default();
            let release =
                proto::Release { name, namespace, revision, instance, ..Default::default() };
            Ok::<_, Failure>(match read {
                // One broken record must not hide the other releases.
                Err(kubernetes::Error::Unusable(_)) => {
                    Some(proto::Release { status: "unknown".to_owned(), ..release })
                }
                read => read?.map(|record| proto::Release {
                    chart: Some(version(&record.chart.metadata, None)),
                    update_time: record.info.last_deployed.parse().ok().map(proto::timestamp),
                    status: record.info.status,
                    ..release
                }),
            })
        };
        let reads =
            stream::iter(Vec::from_iter(found.into_iter().map(describe))).buffered(READS_AT_ONCE);
        Ok(reads.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    async fn history(self, instance: &ChartInstance, depth: Depth) -> Result<History, Failure> {
        self.remote(&instance.place, &Limits::of_caller()?, None)
            .await?
            .history(instance, depth)
            .await
    }
}

/// How an object stands, and whether that counts.
async fn judge(
    remote: &Remote<'_>,
    placed: &Placed,
    no_wait_for: &[String],
) -> Result<(ObjectStatus, bool), Failure> {
    let goal = remote::goal(placed, no_wait_for);
    let Some(live) = remote.cluster.object(&placed.collection, placed.object.name()).await? else {
        let (reason, message) = ("NotFound".to_owned(), "the object does not exist".to_owned());
        let absent = views::object(
            &placed.object.0,
            Health { verdict: Verdict::Progressing, reason, message },
        );
        let namespace = placed.collection.namespace.clone().unwrap_or_default();
        return Ok((ObjectStatus { namespace, ..absent }, goal.is_some() && !placed.expires()));
    };
    let rules = remote.rules.clone();
    let judged =
        tokio::task::spawn_blocking(move || views::object(&live, rules.assess(&live))).await?;
    Ok((judged, !matches!(goal, None | Some(Until::Exists))))
}

async fn drift(
    remote: &Remote<'_>,
    instance: &ChartInstance,
    history: &History,
) -> Result<Vec<Change>, Failure> {
    let current =
        remote.revision(instance, instance.revision).await?.filter(|it| it.note.is_some());
    let current = current.ok_or_else(|| {
        let message = format!(
            "another tool has removed revision {} from the release's history",
            instance.revision
        );
        Reason::RevisionNotFound.because(message)
    })?;
    let mut wanted = remote.objects_of(&current).await?;
    let leaving = remote.left_by(&history.0, &wanted).await?;
    wanted.retain(|placed| !placed.expires());
    let other = history.0.iter().rfind(|it| it.note.is_none() && it.number() > current.number());
    let mut changes = Vec::from_iter(other.map(|other| differences::overtaken(&current, other)));
    changes.extend(remote.differences(&wanted, &leaving, false).await?);
    Ok(changes)
}

async fn described(
    instance: &ChartInstance,
    history: &History,
    revision: &Revision,
) -> Result<proto::Revision, Failure> {
    let is_before = |it: &&Revision| it.number() < revision.number();
    let before = match revision.note.as_ref().is_some_and(|note| note.is_undo) {
        true => history.0.iter().rfind(is_before),
        false => history.0.iter().filter(is_before).rfind(|it| it.state() != RevisionState::Undone),
    };
    // What the oldest kept revision changed is no longer known.
    if before.is_none() && revision.number() > 1 {
        return Ok(revision.view());
    }
    let changes = differences::between(&instance.place.namespace, before, revision).await?;
    Ok(proto::Revision { changes, ..revision.view() })
}
