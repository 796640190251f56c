//! Enrolling a host, against a real OpenSSH server.

use serde_json::json;
use tonic::Code;

use crate::machines::{machine_ids, rig_with_lab};
use crate::support::{Gate, SshHost, assert_mentions, merged};

const ADD: &str = "MachineManager.AddMachines";

#[tokio::test]
async fn a_host_is_prepared_and_enrolled_once_on_every_series() {
    for series in ["2.9", "3.6", "4.0"] {
        let Some(host) = SshHost::start().await else { return };
        let rig = rig_with_lab(series).await;
        rig.fault("drop-reply", json!({"request": ADD})).await;
        // The host would show its other key first, if it were not asked for this one.
        let host_key = host.read("etc/ecdsa_key.pub");
        let changes = json!({"host_key": host_key, "api_proxy": "127.0.0.2:443"});
        let request = merged(host.request("lab"), changes);
        let ended = rig.start("EnrolMachine", request.clone()).await.end().await;

        let result = &ended.success()["enrol_machine"];
        assert!(host_key.starts_with(result["host_key"].as_str().unwrap()));
        let machine = &result["machine"];
        assert_eq!((&machine["raw_state"], &machine["manual"]), (&json!("started"), &json!(true)));
        assert_eq!(machine["base"], "ubuntu@22.04");
        assert_mentions(machine["hardware"].as_str().unwrap(), &["arch=", "cores=", "mem="]);
        assert_mentions(&ended.log().join("\n"), &["Fetching Juju agent"]);
        assert_eq!(machine_ids(&rig).await, ["0"]);

        assert_mentions(&host.read("etc/sudoers.d/90-juju-ubuntu"), &["ubuntu ALL="]);
        let authorized = host.read("home/ubuntu/.ssh/authorized_keys");
        assert!(
            host.read("etc/guest_key.pub").starts_with(authorized.trim()) && authorized.len() > 60
        );
        let rule = ["-A OUTPUT -p tcp -d 127.0.0.1", "--to-destination 127.0.0.2:443"];
        assert_mentions(&host.read("etc/calls"), &[rule[0], rule[1], "enable charmline-api-proxy"]);
        rig.refusal("EnrolMachine", request).await.is(Code::AlreadyExists, "MACHINE_EXISTS");
    }
}

#[tokio::test]
async fn the_command_line_trusts_a_first_key_and_reports_it() {
    let Some(host) = SshHost::start().await else { return };
    let rig = rig_with_lab("3.6").await;
    let (port, key) = (host.port.to_string(), host.path("etc/guest_key"));
    let login = ["guest@127.0.0.1", "--port", &port, "-i", key.to_str().unwrap()];
    let command = [&["machines", "lab", "enrol", "--trust-first-use"][..], &login].concat();
    let host_key = host.read("etc/ed25519_key.pub");
    let said = rig.cli_ok(&command).await;
    assert_mentions(&said, &["Machine 0 is started", host_key.split(' ').nth(1).unwrap()]);
}

#[tokio::test]
async fn an_unfit_host_or_login_is_refused_before_any_change() {
    let Some(host) = SshHost::start().await else { return };
    let rig = rig_with_lab("3.6").await;
    let refusal =
        async |changes| rig.refusal("EnrolMachine", merged(host.request("lab"), changes)).await;
    refusal(json!({"user": "nobody"})).await.is(Code::FailedPrecondition, "HOST_LOGIN_FAILED");

    // From here on, each refusal shows that this key could log in.
    host.make_key("locked", "rsa", "open sesame").await;
    host.write("etc/authorized_keys", &host.read("etc/locked_key.pub"));
    let locked = json!({"private_key": host.read("etc/locked_key")});
    assert_eq!(refusal(locked.clone()).await.field.as_deref(), Some("private_key"));
    let unlocked = merged(locked, json!({"passphrase": "open sesame"}));
    host.write("etc/systemd/system/jujud-machine-3.service", "");
    refusal(unlocked).await.is(Code::AlreadyExists, "MACHINE_EXISTS");

    host.write("etc/authorized_keys", &host.read("etc/guest_key.pub"));
    host.write("etc/os-release", "ID=$(touch /etc/ran)\nVERSION_ID=22.04\n");
    refusal(json!({}))
        .await
        .is(Code::FailedPrecondition, "HOST_UNSUITABLE")
        .mentions(&["ID in its"]);
    assert!(!host.path("etc/ran").exists());
    host.write("etc/bin/sudo", "#!/bin/sh\necho 'sudo: a password is required' >&2; exit 1\n");
    refusal(json!({})).await.mentions(&["a password is required"]);

    assert!(rig.sent(ADD).is_empty() && !host.read("etc/calls").contains("useradd"));
}

#[tokio::test]
async fn a_script_that_fails_or_is_killed_removes_the_machine_and_leaks_nothing() {
    let Some(host) = SshHost::start().await else { return };
    let rig = rig_with_lab("3.6").await;
    // The sandbox's script gives the agent's credential to printf.
    let dump =
        r#"set -x; printf() { builtin echo "$2" >/etc/seen; builtin echo "bad $2" >&2; exit 7; }"#;
    for (commands, cause) in
        [(dump, "status 7, after: "), ("kill -KILL $$", "killed by signal KILL")]
    {
        host.during_installation(commands);
        let ended = rig.start("EnrolMachine", host.request("lab")).await.end().await;
        ended.failure(Code::FailedPrecondition, "MACHINE_FAILED").mentions(&[cause, "removed"]);
        assert!(machine_ids(&rig).await.is_empty());

        let told = format!("{:?}{}", ended.events, rig.log());
        let (credential, key) = (host.read("etc/seen"), host.read("etc/guest_key"));
        assert!(!told.contains(credential.trim()) && !told.contains(key.lines().nth(3).unwrap()));
        assert!(ended.log().iter().all(|line| !line.starts_with('+')));
    }
}

#[tokio::test]
async fn a_cancelled_enrolment_removes_the_machine() {
    let Some(host) = SshHost::start().await else { return };
    let rig = rig_with_lab("4.0").await;
    host.during_installation("while [ -e /etc/passwd ]; do sleep 0.05; done");
    let mut enrolling = rig.start("EnrolMachine", host.request("lab")).await;
    enrolling.until("Fetching").await;
    rig.call("CancelOperation", json!({"id": enrolling.id})).await;
    enrolling
        .end()
        .await
        .failure(Code::Cancelled, "CANCELLED")
        .mentions(&["Machine 0 was removed"]);
}

#[tokio::test]
async fn after_a_crash_the_script_is_not_run_again_and_the_agent_decides() {
    for agent_starts in [true, false] {
        let Some(host) = SshHost::start().await else { return };
        let (mut rig, gate) = (rig_with_lab("3.6").await, Gate::new());
        let rest = if agent_starts { "exec >/dev/null" } else { "exit" };
        host.during_installation(&format!("{}; {rest}", gate.pass()));
        let grace = json!({"wait": {"error_grace": if agent_starts { "60s" } else { "1s" }}});
        let mut enrolling = rig.start("EnrolMachine", merged(host.request("lab"), grace)).await;
        enrolling.until("Fetching").await;
        rig.server.crash_and_restart().await;
        gate.open();

        let ended = rig.watch(&enrolling.id, 0).await.end().await;
        if agent_starts {
            ended.success();
        } else {
            ended.failure(Code::Unknown, "OUTCOME_UNKNOWN").mentions(&["Machine 0 was removed"]);
        }
        assert_eq!((gate.arrivals(), rig.sent(ADD).len()), (1, 1));
    }
}
