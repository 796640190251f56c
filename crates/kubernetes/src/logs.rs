//! Following the logs of a pod, or of a Job's pods.

use std::collections::HashSet;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, AsyncReadExt, FutureExt, StreamExt, future, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::LogParams;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::health::Object;
use super::{Cluster, Collection, Digest, Filter, Kind, News, Selector, name_of, with_timeout};

const MAX_BYTES_FROM_ONE: u64 = 1 << 20;
const LOGS_AT_ONCE: usize = 16;

/// One start of a container.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Run {
    pod: String,
    container: String,
    restarts: i64,
}

impl Cluster {
    /// Each line, after the `POD/CONTAINER` that wrote it. Once `over` is cancelled the pods are read
    /// once more, and the stream ends with their logs. It has no deadline of its own.
    pub fn logs(
        self: &Arc<Self>,
        pod_or_job: &Value,
        over: CancellationToken,
    ) -> BoxStream<'_, (String, String)> {
        let selector = Selector::of_spec(&pod_or_job["spec"]["selector"]);
        let filter = selector.map_or(Filter::Name(name_of(pod_or_job).to_owned()), Filter::Labels);
        let namespace = Object(pod_or_job).text("/metadata/namespace").to_owned();
        let pods = Collection::new(Kind::core("Pod", "pods", true), &namespace);
        let digest: Digest<Vec<Run>> = Arc::new(runs);

        let follower = self.follow(pods.clone(), filter.clone(), digest.clone());
        let seen = stream::unfold(follower, |mut follower| async {
            let runs: Vec<Vec<Run>> = match follower.next().await {
                Ok(News::All(all)) => all.into_iter().map(|(_, runs)| runs).collect(),
                Ok(News::Changed(some)) => some.into_iter().filter_map(|(_, runs)| runs).collect(),
                Err(_) => Vec::new(),
            };
            Some((runs.concat(), follower))
        });
        let last = async move {
            let listed = pods.list(&self.client, &filter, &digest).await;
            listed.into_iter().flat_map(|it| it.objects).flat_map(|(_, runs)| runs).collect()
        };
        let mut known = HashSet::new();
        seen.take_until(over.cancelled_owned())
            .chain(stream::once(last))
            .flat_map(stream::iter)
            .filter(move |run| future::ready(known.insert(run.clone())))
            .flat_map_unordered(LOGS_AT_ONCE, move |run| {
                self.lines(namespace.clone(), run).flatten_stream().boxed()
            })
            .boxed()
    }

    async fn lines(&self, namespace: String, run: Run) -> BoxStream<'static, (String, String)> {
        let Run { pod, container, .. } = run;
        let source = format!("{pod}/{container}");
        let params = LogParams { container: Some(container), follow: true, ..LogParams::default() };
        let pods = Api::<Pod>::namespaced(self.client.clone(), &namespace);
        let log = match with_timeout(pods.log_stream(&pod, &params)).await {
            Ok(log) => Box::pin(log).take(MAX_BYTES_FROM_ONE),
            Err(error) => {
                return stream::iter([(source, format!("(no log can be read: {error})"))]).boxed();
            }
        };
        let lines = stream::unfold(log, |mut log| async {
            let mut line = Vec::new();
            log.read_until(b'\n', &mut line).await.ok().filter(|count| *count > 0)?;
            // The line that the limit cuts is left out, since part of a secret would go unnoticed.
            let text = match log.limit() {
                0 => format!("(the rest is past the limit of {} MiB)", MAX_BYTES_FROM_ONE >> 20),
                _ => String::from_utf8_lossy(&line).trim_end().to_owned(),
            };
            Some((text, log))
        });
        lines.map(move |line| (source.clone(), line)).boxed()
    }
}

fn runs(pod: &Value) -> Vec<Run> {
    let lists = ["/status/initContainerStatuses", "/status/containerStatuses"];
    let containers = lists.into_iter().flat_map(|list| Object(pod).items(list));
    let started =
        containers.filter(|it| it.is_set("/state/running") || it.is_set("/state/terminated"));
    let run = |container: Object| Run {
        pod: name_of(pod).to_owned(),
        container: container.text("/name").to_owned(),
        restarts: container.number("/restartCount").unwrap_or_default(),
    };
    started.map(run).collect()
}
