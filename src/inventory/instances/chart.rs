//! What the store remembers of a chart's instance. Helm's own records hold the rest.

use formats::chart::Metadata;
use formats::chart::manifest::Amendments;
use formats::labels::{Labels, Selector};
use formats::listing;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use store::{Record, RecordKey};

use super::record::State;
use super::revision::{Kind, RevisionState};
use super::{Instances, Stored, readiness};
use crate::caller::{self, Scope};
use crate::engine::Claim;
use crate::failure::{Failure, Reason};
use crate::proto;

const COLLECTION: &str = "chart-instances";

#[derive(Clone, Serialize, Deserialize)]
pub struct ChartInstance {
    pub name: String,
    pub place: Place,
    pub state: State,
    pub installed_by: String,
    pub changed_by: String,
    pub created_at: Timestamp,
    pub adopted: bool,
    pub labels: Labels,
    /// The last revision that this service applied or adopted, or zero.
    pub revision: u32,
    /// One for each of its own revisions that Helm's records still have, oldest first.
    pub notes: Vec<Note>,
}

/// Where a release is.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub cluster: String,
    pub namespace: String,
    pub release: String,
}

/// What Helm's record of a revision does not say.
#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    pub number: u32,
    /// The time in Helm's record, which tells this revision from another of its number.
    pub begun: String,
    pub kind: Kind,
    pub state: RevisionState,
    pub operation_id: String,
    /// Whether it takes back its operation's earlier revision.
    pub is_undo: bool,
    pub chart: Metadata,
    pub archive: Option<String>,
    pub options: ChartOptions,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ChartOptions {
    pub amendments: Amendments,
    pub no_wait_for: Vec<String>,
    pub skip_schema_validation: bool,
}

/// It authorises the name first, since a conflict would show that the instance exists.
pub fn claim(name: &str) -> Result<Claim, Failure> {
    authorise(name)?;
    Ok(Claim::on(name).locking(format!("instance {name} of a chart")))
}

pub fn version(chart: &Metadata, archive: Option<&str>) -> proto::ChartVersion {
    proto::ChartVersion {
        name: chart.name.clone(),
        version: chart.version.clone(),
        app_version: chart.app_version.clone().unwrap_or_default(),
        sha256: archive.unwrap_or_default().to_owned(),
    }
}

fn authorise(name: &str) -> Result<(), Failure> {
    caller::authorise(Scope::Chart(name.to_owned())).map_err(|it| it.in_field("name"))
}

fn key(name: &str) -> RecordKey {
    RecordKey { collection: COLLECTION.to_owned(), name: name.to_owned() }
}

impl Place {
    pub fn lock(&self) -> String {
        format!(
            "release {} of namespace {} on cluster {}",
            self.release, self.namespace, self.cluster
        )
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.release)
    }
}

impl ChartOptions {
    /// These options, with the earlier ones for each that is not set.
    pub fn over(mut self, earlier: &Self) -> Self {
        let (own, was) = (&mut self.amendments, &earlier.amendments);
        for (own, was) in
            [(&mut own.labels, &was.labels), (&mut own.node_selector, &was.node_selector)]
        {
            if own.is_empty() {
                own.clone_from(was);
            }
        }
        if self.no_wait_for.is_empty() {
            self.no_wait_for.clone_from(&earlier.no_wait_for);
        }
        self.skip_schema_validation |= earlier.skip_schema_validation;
        self
    }
}

impl ChartInstance {
    pub fn new(name: String, place: Place, labels: Labels, operation_id: &str) -> Self {
        Self {
            name,
            place,
            state: State::Installing,
            installed_by: operation_id.to_owned(),
            changed_by: operation_id.to_owned(),
            created_at: Timestamp::now(),
            adopted: false,
            labels,
            revision: 0,
            notes: Vec::new(),
        }
    }

    pub fn record(&self) -> Result<Record, Failure> {
        Ok(Record::json(self.key(), self)?)
    }

    pub fn keys(&self) -> [RecordKey; 2] {
        [readiness::key(self), self.key()]
    }

    /// The note of its current revision, or of its latest if none was applied.
    pub fn current(&self) -> Option<&Note> {
        self.notes.iter().find(|note| note.number == self.revision).or(self.notes.last())
    }
}

impl Stored for ChartInstance {
    fn key(&self) -> RecordKey {
        key(&self.name)
    }

    fn installed_by(&self) -> &str {
        &self.installed_by
    }

    fn scopes(&self) -> Vec<Scope> {
        let Place { cluster, namespace, .. } = self.place.clone();
        vec![Scope::Chart(self.name.clone()), Scope::Cluster(cluster), Scope::Namespace(namespace)]
    }

    fn view(&self) -> proto::Instance {
        let Place { cluster, namespace, release } = self.place.clone();
        proto::Instance {
            name: self.name.clone(),
            cluster,
            namespace,
            release,
            chart: self.current().map(|note| version(&note.chart, note.archive.as_deref())),
            state: self.state.view().into(),
            operation_id: self.changed_by.clone(),
            create_time: Some(proto::timestamp(self.created_at)),
            revision: self.revision,
            adopted: self.adopted,
            labels: self.labels.clone(),
            ..Default::default()
        }
    }
}

impl Instances {
    /// The chart's instance of this name, if there is one that the caller may use.
    pub async fn find_chart(&self, name: &str) -> Result<Option<ChartInstance>, Failure> {
        let found: Option<ChartInstance> = self.read(&key(name)).await?;
        Ok(found.filter(|instance| instance.scopes().iter().all(caller::may_use)))
    }

    pub async fn chart(&self, name: &str) -> Result<ChartInstance, Failure> {
        authorise(name)?;
        if let Some(instance) = self.find_chart(name).await? {
            instance.scopes().into_iter().try_for_each(caller::authorise)?;
            return Ok(instance);
        }
        let known = self.charts(None, &Selector::default(), "", 100).await?;
        let known = listing(known.into_iter().map(|instance| instance.name));
        let message = format!("no chart's instance is named {name:?} (there are: {known})");
        Err(Reason::InstanceNotFound.because(message).in_field("name"))
    }

    /// The charts' instances whose names come after `after`, on one cluster or on any.
    pub async fn charts(
        &self,
        cluster: Option<&str>,
        selector: &Selector,
        after: &str,
        limit: u32,
    ) -> Result<Vec<ChartInstance>, Failure> {
        let is_wanted = |it: &ChartInstance| {
            selector.matches(&it.labels) && cluster.is_none_or(|name| name == it.place.cluster)
        };
        self.scan(COLLECTION, is_wanted, after, limit).await
    }

    /// A request for a chart's instance names no controller, so no other instance may have its name.
    pub async fn require_name_free_for_chart(&self, name: &str) -> Result<(), Failure> {
        let controllers = caller::as_server(async { self.controllers.names() }).await;
        for controller in controllers {
            if self.find(&controller, name).await?.is_some() {
                return Err(taken(name));
            }
        }
        self.require_no_chart(name).await
    }

    pub(super) async fn require_no_chart(&self, name: &str) -> Result<(), Failure> {
        self.store.record(&key(name)).await?.map_or(Ok(()), |_| Err(taken(name)))
    }
}

fn taken(name: &str) -> Failure {
    let message = format!(
        "instance {name} exists already; upgrade it, uninstall it first, or choose another name"
    );
    Reason::InstanceExists.because(message).in_field("name")
}
