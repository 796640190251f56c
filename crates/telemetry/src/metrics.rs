//! The Prometheus metrics. No caller can add a label's value, except by registering a controller.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::Hash;
use std::sync::LazyLock;

use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

pub const METRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const PREFIX: &str = "charmline";
/// Histogram buckets, which range from a read of the store to an operation's default timeout.
const SECONDS: [f64; 12] = [0.005, 0.025, 0.1, 0.25, 1., 2.5, 10., 30., 120., 300., 900., 3600.];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labelled<const N: usize, M> = Family<[(&'static str, String); N], M>;

/// Only a dry run has the label `dry_run`, so the number of labels varies.
type ByOperation<M> = Family<Vec<(&'static str, String)>, M>;

pub struct Metrics {
    pub rpcs: Labelled<2, Counter>,
    pub rpc_seconds: Labelled<1, Histogram>,
    pub open_streams: Labelled<1, Gauge>,
    pub operations_running: ByOperation<Gauge>,
    pub operations_ended: ByOperation<Counter>,
    pub operation_seconds: ByOperation<Histogram>,
    pub controller_calls: Labelled<2, Counter>,
    pub controller_call_seconds: Labelled<1, Histogram>,
    pub log_lines_dropped: Counter,
    registry: Registry,
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix(PREFIX);
        let all = &mut registry;
        Self {
            rpcs: add(all, "rpcs", "RPCs that have ended"),
            rpc_seconds: time(all, "rpc_duration_seconds", "Time from a request to its status"),
            open_streams: add(all, "open_streams", "Streaming RPCs in progress"),
            operations_running: add(all, "operations_running", "Operations that this process runs"),
            operations_ended: add(all, "operations_ended", "Operations that this process ended"),
            operation_seconds: time(
                all,
                "operation_duration_seconds",
                "Time from start to outcome",
            ),
            controller_calls: add(all, "controller_calls", "Calls to Juju controllers"),
            controller_call_seconds: time(
                all,
                "controller_call_duration_seconds",
                "Time to a reply",
            ),
            log_lines_dropped: add(
                all,
                "log_lines_dropped",
                "Lines that standard error did not take",
            ),
            registry,
        }
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn time<L>(registry: &mut Registry, name: &str, help: &str) -> Family<L, Histogram>
where
    L: Clone + Hash + Eq,
    Family<L, Histogram>: Metric,
{
    let metric = Family::<L, Histogram>::new_with_constructor(|| Histogram::new(SECONDS));
    registry.register(name, help, metric.clone());
    metric
}

/// `controllers` says whether each passed its latest check, if it has had one. They are read for
/// each page, so that one that is removed leaves no series behind.
pub fn metrics_page(controllers: &BTreeMap<String, Option<bool>>) -> Result<String, fmt::Error> {
    let mut current = Registry::with_prefix(PREFIX);
    let healthy: Labelled<1, Gauge> =
        add(&mut current, "controller_healthy", "Whether a controller passed its latest check");
    for (name, check) in controllers {
        if let Some(passed) = *check {
            healthy.get_or_create(&[("controller", name.clone())]).set(passed.into());
        }
    }
    let mut page = String::new();
    encode_registry(&mut page, &METRICS.registry)?;
    encode_registry(&mut page, &current)?;
    encode_eof(&mut page)?;
    Ok(page)
}
