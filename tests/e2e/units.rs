//! Commands and copies, under faults and at size.

use std::fs::{self, File};

use serde_json::json;
use tempfile::TempDir;
use tonic::Code;

use crate::support::{Rig, Server, merged};

on_each_series!(a_task_goes_to_the_model_that_has_the_name_now);

async fn a_task_goes_to_the_model_that_has_the_name_now(series: &str) {
    let rig = Rig::new(series).await;
    // This server hears nothing of the changes, and so begins each time on the model that has gone.
    let other = Server::start(&["--juju-data", rig.sandbox.juju_data().to_str().unwrap()]).await;
    for (rpc, units) in [("Exec", 1), ("Exec", 2), ("RunAction", 3), ("Exec", 1)] {
        let bundle = format!("applications: {{db: {{charm: ./probe, num_units: {units}}}}}");
        rig.install("shop", &bundle, json!({})).await.end().await.success();
        let (last, absent) = (format!("db/{}", units - 1), format!("db/{units}"));
        let on = |unit: &str| match rpc {
            "Exec" => json!({"model": "shop", "targets": [unit], "script": "true"}),
            _ => merged(Rig::script_request("true"), json!({"units": [unit]})),
        };
        other.succeed(rpc, on(&last)).await;
        other.refusal(rpc, on(&absent)).await.is(Code::NotFound, "UNIT_NOT_FOUND");
        rig.succeed("Uninstall", json!({"name": "shop"})).await;
    }
}

#[tokio::test]
async fn a_command_runs_once_through_a_crash_and_through_a_lost_answer() {
    let (mut rig, folder) = (Rig::with_shop("3.6").await, TempDir::new().unwrap());
    let tally = folder.path().join("tally");
    let script = format!("echo ran | tee -a '{}'", tally.display());
    let request = json!({"model": "shop", "targets": ["db/0"], "script": script});
    let crashed = rig.crash_during("Action.Run", "Exec", request.clone()).await.success();
    rig.fault("drop-reply", json!({"request": "Action.Run"})).await;
    for outcome in [crashed, rig.succeed("Exec", request).await] {
        assert_eq!(outcome["exec"]["tasks"][0]["stdout"], "ran\n");
    }
    assert_eq!(fs::read_to_string(tally).unwrap(), "ran\nran\n");
}

#[tokio::test]
async fn a_large_file_is_copied_both_ways_without_being_held() {
    const MIB: u64 = 96;
    let (server, folder) = (Server::start(&["--sandbox"]).await, TempDir::new().unwrap());
    server.cli_ok(&["install", "shop", "ch:db", "--settle", "0s"]).await;
    let [here, there, back] =
        ["here", "there", "back"].map(|name| format!("{}/{name}", folder.path().display()));
    let mut peaks = Vec::new();
    for size in [1 << 20, MIB << 20] {
        File::create(&here).unwrap().set_len(size).unwrap();
        server.cli_ok(&["cp", "shop", &here, &format!("db/0:{there}")]).await;
        server.cli_ok(&["cp", "shop", &format!("db/0:{there}"), &back]).await;
        assert_eq!(fs::metadata(&back).unwrap().len(), size);
        peaks.push(server.mebibytes("VmHWM"));
    }
    assert!(peaks[1] - peaks[0] < MIB / 2, "{peaks:?}");
}
