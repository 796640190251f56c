//! Three replicas take a stream of actions while everything around them fails in turn.

use std::collections::HashMap;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tonic::Code;

use super::{Fleet, install_shop};
use crate::support::{Grpc, Postgres, Rig, eventually, merged, report, size_from};

const UNITS: usize = 4;
const LEASE: Duration = Duration::from_secs(2);
const OPERATIONS_PER_FAULT: usize = 20;

#[tokio::test(flavor = "multi_thread")]
async fn no_operation_is_lost_or_doubled() {
    let Some(postgres) = Postgres::private() else { return };
    let total = size_from("CHARMLINE_FAULT_RUN", 80);
    let (fleet, ledger) = (Fleet::new(&postgres).await, tempfile::NamedTempFile::new().unwrap());
    let flags = ["--lease", &format!("{LEASE:?}")];
    let mut replicas =
        [fleet.replica(&flags).await, fleet.replica(&flags).await, fleet.replica(&flags).await];
    install_shop(&replicas[0], UNITS as u32).await;
    let clients = &Mutex::new(replicas.each_ref().map(|it| Grpc::clone(it)));
    let (allowance, accepted, ledger) = (&Semaphore::new(0), &AtomicUsize::new(0), ledger.path());

    // As a caller would: the same request again, at the next replica, until one accepts it.
    let submit = |number: usize| async move {
        allowance.acquire().await.unwrap().forget();
        let script = format!("echo {number} >>{}; action-log ran", ledger.display());
        let more = json!({"units": [format!("db/{}", number % UNITS)], "options": {"request_id": number.to_string(), "detach": true}});
        let request = merged(Rig::script_request(&script), more);
        for turn in number..number + 500 {
            let client = clients.lock()[turn % 3].clone();
            match timeout(LEASE, client.try_call("RunAction", vec![request.clone()])).await {
                Ok(Ok(started)) => {
                    accepted.fetch_add(1, Ordering::Relaxed);
                    return (number, started["operation_id"].as_str().unwrap().to_owned());
                }
                Ok(Err(refusal)) if !refusal.reason.is_empty() => {
                    assert_eq!(refusal.code, Code::Unavailable, "{refusal:?}")
                }
                _ => {}
            }
            sleep(Duration::from_millis(50)).await;
        }
        panic!("operation {number} was never accepted");
    };
    let faults = async {
        for round in 0..total.div_ceil(OPERATIONS_PER_FAULT) {
            // Each fault strikes with half of a batch accepted, and the rest on its way.
            allowance.add_permits(OPERATIONS_PER_FAULT);
            let halfway = total.min(round * OPERATIONS_PER_FAULT + OPERATIONS_PER_FAULT / 2);
            eventually("half a batch", async || accepted.load(Ordering::Relaxed) >= halfway).await;
            let victim = &mut replicas[round % 3];
            match round % 4 {
                0 => {
                    victim.crash_and_restart().await;
                    clients.lock()[round % 3] = Grpc::clone(victim);
                }
                1 => {
                    victim.signal(Signal::STOP);
                    sleep(LEASE * 2).await;
                    victim.signal(Signal::CONT);
                }
                2 => {
                    postgres.control("stop").await;
                    postgres.control("start").await;
                }
                _ => drop(fleet.sandbox.control(json!({"command": "drop-sockets"})).await),
            }
        }
    };
    let (operations, ()) = tokio::join!(
        stream::iter(0..total).map(submit).buffer_unordered(8).collect::<Vec<_>>(),
        faults
    );

    let (mut unknown, mut found) = (Vec::new(), 0);
    for (number, id) in &operations {
        // Reading it checks that it has no gap, and one final event.
        let ended = replicas[number % 3].watch(id, 0).await.end().await;
        if ended.outcome["error"].is_null() {
            let mut log = ended.log();
            found += log.extract_if(.., |line| line.contains("following task")).count();
            assert_eq!(log, ["ran"], "{id}");
        } else {
            ended.failure(Code::Unknown, "OUTCOME_UNKNOWN");
            unknown.push(*number);
        }
    }
    // A unit runs its actions in turn, so after this one no repeat can be waiting.
    let units = Vec::from_iter((0..UNITS).map(|unit| format!("db/{unit}")));
    replicas[0]
        .succeed("RunAction", merged(Rig::script_request("true"), json!({"units": units})))
        .await;
    let mut runs: HashMap<usize, usize> = HashMap::new();
    fs::read_to_string(ledger)
        .unwrap()
        .lines()
        .for_each(|line| *runs.entry(line.parse().unwrap()).or_default() += 1);
    for number in 0..total {
        let count = runs.get(&number).copied().unwrap_or(0);
        // An outcome is unknown only if its request never arrived.
        assert_eq!(count, usize::from(!unknown.contains(&number)), "the runs of action {number}");
    }
    assert!(unknown.len() < total / 2, "too few operations ran for this to show anything");
    report(format_args!(
        "The fault run had {total} operations: {found} found their task after a lost answer, and {} ended as OUTCOME_UNKNOWN.",
        unknown.len()
    ));
}
