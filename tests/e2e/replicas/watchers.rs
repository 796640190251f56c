//! Watchers of another replica's operation share one poll.

use futures::future::join_all;
use rustix::process::Signal;
use tokio::time::Instant;

use super::{Fleet, install_shop, running};
use crate::support::{Events, Gate, Grpc, Postgres, Proxy, report, size_from};

const WATCHERS_PER_CONNECTION: usize = 100;

/// The bytes that are sent to the database in a second, over a few of a watcher's heartbeats.
async fn traffic(database: &Proxy, watcher: &mut Events) -> f64 {
    let (began, before) = (Instant::now(), database.bytes_sent());
    watcher.heartbeats(2).await;
    (database.bytes_sent() - before) as f64 / began.elapsed().as_secs_f64()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_costs_the_database_no_more_than_one_watcher_and_sees_a_takeover() {
    let Some(postgres) = Postgres::shared() else { return };
    let (mut fleet, gate) = (Fleet::new(postgres).await, Gate::new());
    let mut owner = fleet.replica(&[]).await;
    let database = fleet.proxy().await;
    let other = fleet.replica(&["--heartbeat-interval", "3s"]).await;
    install_shop(&owner, 1).await;
    let id = &running(&owner, &gate.pass()).await;
    let alone = traffic(&database, &mut other.watch(id, 0).await).await;

    let (count, mut crowd) = (size_from("CHARMLINE_WATCHERS", 300), Vec::new());
    while crowd.len() < count {
        let client = &Grpc::to(&other.address);
        let attach = async |_| {
            let mut watcher = client.watch(id, 0).await;
            watcher.until("TASK_STATE_RUNNING").await;
            watcher
        };
        crowd.extend(join_all((0..WATCHERS_PER_CONNECTION).map(attach)).await);
    }
    let mut latest = other.watch(id, 0).await;
    let together = traffic(&database, &mut latest).await;

    let killed = Instant::now();
    owner.stop(Signal::KILL).await;
    gate.open();
    latest.end().await.success();
    report(format_args!(
        "With {count} watchers, takeover took {:.1?}, and the database got {together:.0} bytes a second beside {alone:.0} with one.",
        killed.elapsed()
    ));
    for ended in join_all(crowd.into_iter().map(Events::end)).await {
        ended.success();
    }
    assert!(together < 10.0 * alone);
}
