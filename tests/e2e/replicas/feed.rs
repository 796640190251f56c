//! A crowd on the feed, across replicas.

use std::time::Duration;

use futures::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Fleet;
use crate::feed::Feed;
use crate::support::{Grpc, Postgres, Proxy, Server, report};

const READERS: usize = 1000;
const READERS_PER_CONNECTION: usize = 100;
const OPERATIONS: usize = 30;

/// Each reader begins on one replica, and moves to the first if that one goes.
async fn crowd(replicas: &[Server], count: usize) -> Vec<(Feed, Grpc)> {
    let (mut crowd, size) = (Vec::new(), READERS_PER_CONNECTION.min(count / replicas.len()));
    for replica in replicas.iter().cycle().take(count / size) {
        let (own, spare) = (Grpc::to(&replica.address), Grpc::to(&replicas[0].address));
        crowd.extend(
            join_all(
                (0..size).map(async |_| (Feed::open(&own, &Value::Null).await, spare.clone())),
            )
            .await,
        );
    }
    crowd
}

/// Runs operations at once on two replicas, while the crowd reads. Gives the bytes that the database
/// got in a second, and how many readers changed replicas.
async fn round(
    writers: [&Grpc; 2],
    crowd: Vec<(Feed, Grpc)>,
    database: &Proxy,
    meanwhile: impl Future,
) -> (f64, usize) {
    let read = |(mut feed, spare): (Feed, Grpc)| {
        tokio::spawn(async move {
            let (mut seen, mut has_moved) = (Vec::new(), false);
            while seen.len() < 2 * OPERATIONS {
                match feed.next().await {
                    Some(it) => seen.push(format!(
                        "{} +{} -{}",
                        it["cursor"], it["started"]["id"], it["ended"]["id"]
                    )),
                    None => (feed, has_moved) = (Feed::open(&spare, &feed.cursor).await, true),
                }
            }
            (seen, has_moved)
        })
    };
    let write = async |number: usize| {
        writers[number % 2].start("SyncRepositories", json!({})).await.end().await.id
    };
    let (began, before) = (Instant::now(), database.bytes_sent());
    let readers = Vec::from_iter(crowd.into_iter().map(read));
    let mut ids = join_all((0..OPERATIONS / 2).map(write)).await;
    ids.extend(tokio::join!(meanwhile, join_all((OPERATIONS / 2..OPERATIONS).map(write))).1);
    // The polls count too, so both rounds are measured over a like time.
    let (all, ()) = tokio::join!(join_all(readers), sleep(Duration::from_secs(5)));
    let rate = (database.bytes_sent() - before) as f64 / began.elapsed().as_secs_f64();

    let all = Vec::from_iter(all.into_iter().map(Result::unwrap));
    let first = all[0].0.join("\n");
    for id in ids {
        let [start, end] =
            ['+', '-'].map(|sign| first.find(&format!("{sign}\"{id}\"")).expect(&id));
        assert!(start < end, "{first}");
    }
    assert!(all.iter().all(|(seen, _)| *seen == all[0].0));
    (rate, all.iter().filter(|(_, has_moved)| *has_moved).count())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_readers_miss_nothing_when_a_replica_dies_and_cost_the_database_no_more() {
    let Some(postgres) = Postgres::shared() else { return };
    let mut fleet = Fleet::new(postgres).await;
    let database = fleet.proxy().await;
    let flags = ["--heartbeat-interval", "15s"];
    let mut replicas = join_all([(); 3].map(|()| fleet.replica(&flags))).await;
    let writers = [&Grpc::to(&replicas[0].address), &Grpc::to(&replicas[1].address)];

    let (few, _) = round(writers, crowd(&replicas, 3).await, &database, async {}).await;
    let (many, _) = round(writers, crowd(&replicas, READERS).await, &database, async {}).await;
    let readers = crowd(&replicas, READERS).await;
    let (with_a_death, moved) =
        round(writers, readers, &database, replicas[2].stop(Signal::KILL)).await;
    report(format_args!(
        "The database got {few:.0} bytes a second with 3 readers of the feed, {many:.0} with {READERS}, and {with_a_death:.0} as {moved} of those changed replicas."
    ));
    assert!(moved >= READERS / 4 && many < 3.0 * few);
}
