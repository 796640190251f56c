//! An object's warning events, and a crashed container's last lines.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::Api;
use kube::api::{ListParams, LogParams};

use crate::health::Object;
use crate::{Cluster, Collection, Error, with_timeout};

const EVENTS_READ: u32 = 100;
const LOG_LINES: i64 = 20;
const MAX_LOG_BYTES: i64 = 256 << 10;

pub struct Warning {
    pub time: Option<Timestamp>,
    pub reason: String,
    pub message: String,
}

/// A container that has ended badly.
pub struct Crash {
    pub container: String,
    pub exit_code: i64,
    /// Such as `Error` or `OOMKilled`.
    pub reason: String,
    /// The end of its log, or else its termination message.
    pub last_lines: Vec<String>,
    /// Whether Kubernetes has moved on, and keeps this run as the previous one.
    is_previous: bool,
}

impl Crash {
    pub(super) fn of(pod: Object) -> Option<Self> {
        let lists = ["/status/initContainerStatuses", "/status/containerStatuses"];
        let containers = lists.into_iter().flat_map(|list| pod.items(list));
        containers.filter(|container| !container.is_true("/ready")).find_map(|container| {
            let is_previous = !container.is_set("/state/terminated");
            let end = if is_previous { "/lastState/terminated" } else { "/state/terminated" };
            let end = Object(container.get(end));
            Some(Self {
                container: container.text("/name").to_owned(),
                // A server that exits with 0 is restarted all the same.
                exit_code: end.number("/exitCode").filter(|code| *code != 0 || is_previous)?,
                reason: end.text("/reason").to_owned(),
                last_lines: end.text("/message").lines().map(str::to_owned).collect(),
                is_previous,
            })
        })
    }

    pub(super) async fn read_log(
        &mut self,
        cluster: &Cluster,
        pods: &Collection,
        pod: &str,
    ) -> Result<(), Error> {
        let namespace = pods.namespace.as_deref().unwrap_or_default();
        let pods = Api::<Pod>::namespaced(cluster.client.clone(), namespace);
        let params = LogParams {
            container: Some(self.container.clone()),
            previous: self.is_previous,
            tail_lines: Some(LOG_LINES),
            limit_bytes: Some(MAX_LOG_BYTES),
            ..LogParams::default()
        };
        // A stream, since a log need not be UTF-8.
        let mut log = Vec::new();
        let read = async {
            let mut stream = std::pin::pin!(pods.log_stream(pod, &params).await?);
            let read = futures::AsyncReadExt::read_to_end(&mut stream, &mut log).await;
            read.map_err(kube::Error::ReadEvents)
        };
        with_timeout(read).await?;
        if !log.is_empty() {
            self.last_lines = String::from_utf8_lossy(&log).lines().map(str::to_owned).collect();
        }
        Ok(())
    }
}

/// Oldest first. Those of an earlier object of the same name are left out.
pub(super) async fn warnings(
    cluster: &Cluster,
    collection: &Collection,
    uid: &str,
) -> Result<Vec<Warning>, Error> {
    if uid.is_empty() {
        return Ok(Vec::new());
    }
    // Kubernetes files the events of a cluster-scoped object under `default`.
    let namespace = collection.namespace.as_deref().unwrap_or("default");
    let events = Api::<Event>::namespaced(cluster.client.clone(), namespace);
    let selector = format!("involvedObject.uid={uid},type=Warning");
    let params = ListParams::default().fields(&selector).limit(EVENTS_READ);
    let warning = |event: Event| {
        let repeated = event.series.and_then(|series| series.last_observed_time);
        let first = event.event_time.map(|time| time.0);
        Warning {
            time: repeated.map(|time| time.0).or(event.last_timestamp.map(|time| time.0)).or(first),
            reason: event.reason.unwrap_or_default(),
            message: event.message.unwrap_or_default(),
        }
    };
    let mut warnings: Vec<_> =
        with_timeout(events.list(&params)).await?.into_iter().map(warning).collect();
    warnings.sort_by_key(|warning| warning.time);
    Ok(warnings)
}
