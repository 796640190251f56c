//! Reports each controller under its own name in `grpc.health.v1`, apart from the server's health.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::inventory::controllers::Controllers;

/// Runs until it is dropped. `reserved` are the names that stand for the server itself.
pub async fn watch(
    controllers: Arc<Controllers>,
    interval: Duration,
    mut reporter: HealthReporter,
    reserved: Vec<&'static str>,
) {
    let mut health = controllers.health();
    let report = async {
        let mut reported: BTreeMap<String, Option<bool>> = BTreeMap::new();
        loop {
            let mut latest = health.borrow_and_update().clone();
            latest.retain(|name, _| !reserved.contains(&name.as_str()));
            for name in reported.keys().filter(|name| !latest.contains_key(*name)) {
                reporter.clear_service_status(name).await;
            }
            for (name, healthy) in
                latest.iter().filter(|(name, healthy)| reported.get(*name) != Some(healthy))
            {
                let status = match healthy {
                    None => ServingStatus::Unknown,
                    Some(true) => ServingStatus::Serving,
                    Some(false) => ServingStatus::NotServing,
                };
                reporter.set_service_status(name, status).await;
            }
            reported = latest;
            if health.changed().await.is_err() {
                return;
            }
        }
    };
    tokio::join!(report, controllers.monitor(interval));
}
