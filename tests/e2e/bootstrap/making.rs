//! A bootstrap that works, and those that are refused.

use std::fs;

use serde_json::json;
use tonic::Code;

use crate::support::assert_mentions;

#[tokio::test]
async fn a_bootstrapped_controller_takes_instances_and_a_repeat_makes_no_second_one() {
    let mut ground = ground!();
    let (name, secret) = (ground.name.clone(), "--debug $(id) @/etc/passwd");
    let wishes = json!({
        "service_type": "CONTROLLER_SERVICE_TYPE_LOAD_BALANCER",
        "controller_config": {"admin-secret": secret, "features": ["first"], "api-port": 17071},
        "model_defaults": {"update-status-hook-interval": "10m"},
        "agent_version": "3.6.9",
    });
    let ended = ground.bootstrap(wishes.clone()).await.end().await;
    let made = ended.success()["bootstrap_controller"].take();
    assert_eq!(made["created"], true);
    for (fact, value) in [("bootstrapped_on", &*name), ("cloud", &name), ("juju_version", "3.6.28")]
    {
        assert_eq!(made["controller"][fact], value);
    }
    assert_eq!(
        ended.log()[1..],
        ["indiscreetly: [redacted] [redacted] [redacted]", "Bootstrap complete"]
    );

    let run = ground.runs().remove(0);
    let files = ["--config", "controller-config.yaml", "--model-default", "model-defaults.yaml"];
    let arguments =
        [&["bootstrap", &name, &name][..], &files, &["--agent-version", "3.6.9"]].concat();
    assert_eq!(run["arguments"], json!(arguments));
    let mut config = wishes["controller_config"].clone();
    config["controller-service-type"] = "loadbalancer".into();
    assert_eq!(run["files"]["controller-config.yaml"], config);
    assert_eq!(run["files"]["model-defaults.yaml"], wishes["model_defaults"]);
    assert_eq!(run["modes"], json!(["600", "700"]));
    // Python sets the locale itself.
    let variables = run["environment"].as_object().unwrap().keys().filter(|it| *it != "LC_CTYPE");
    assert_eq!(Vec::from_iter(variables), ["HOME", "JUJU_DATA", "PATH", "TMPDIR"]);
    assert_eq!(ground.workspaces(), 0);
    let credential =
        &run["files"]["credentials.yaml"]["credentials"][&name][format!("cred-{name}")];
    for hidden in [secret, credential["Token"].as_str().unwrap()] {
        assert!(
            !ground.log().contains(hidden) && !json!(ended.events).to_string().contains(hidden)
        );
    }

    ground.server.crash_and_restart().await;
    let again = ground.bootstrap(wishes).await.end().await.success()["bootstrap_controller"].take();
    assert_eq!(again["created"], false);
    assert_eq!(again["controller"]["uuid"], made["controller"]["uuid"]);
    let other = ground.refusal("BootstrapController", ground.request(json!({}))).await;
    other.is(Code::AlreadyExists, "CONTROLLER_EXISTS").mentions(&["other settings"]);
    let second =
        ground.refusal("BootstrapController", ground.request(json!({"name": "second"}))).await;
    second.is(Code::FailedPrecondition, "CLOUD_UNSUITABLE").mentions(&[&name]);
    assert_eq!(ground.runs().len(), 1);

    assert_eq!(ground.install_shop().await["cluster"], name);
}

#[tokio::test]
async fn bad_requests_and_a_missing_program_are_refused_before_any_change() {
    let ground = ground!();
    for (field, value) in [
        ("name", json!("--debug")),
        ("name", json!("Upper")),
        ("name", json!("a".repeat(53))),
        ("cluster", json!("--clouds")),
        ("storage_class", json!("absent")),
        ("agent_version", json!("--build-agent")),
        ("agent_version", json!("4.0.1")),
        ("controller_config", json!({"ca-private-key-path": "key.pem"})),
        ("controller_config", json!({"controller-service-type": "cluster"})),
        ("model_defaults", json!({"authorized-keys-path": "keys"})),
    ] {
        let refusal =
            ground.refusal("BootstrapController", ground.request(json!({field: value}))).await;
        assert_eq!(
            refusal.is(Code::InvalidArgument, "INVALID_FIELD").field.as_deref(),
            Some(field)
        );
    }
    let taken = format!("taken-{}", ground.name);
    ground.kube.create("/api/v1/namespaces", &format!("controller-{taken}"), json!({})).await;
    let refusal =
        ground.refusal("BootstrapController", ground.request(json!({"name": taken}))).await;
    refusal.is(Code::AlreadyExists, "CONTROLLER_EXISTS").mentions(&["has a namespace"]);

    fs::remove_file(ground.folder.path().join("juju")).unwrap();
    let refusal = ground.refusal("BootstrapController", ground.request(json!({}))).await;
    refusal.is(Code::FailedPrecondition, "TOOL_UNUSABLE").mentions(&["--juju-cli"]);

    let [launcher, juju] = ["snap", "juju"].map(|name| ground.folder.path().join(name));
    fs::write(&launcher, "").unwrap();
    std::os::unix::fs::symlink(launcher, juju).unwrap();
    let refusal = ground.refusal("BootstrapController", ground.request(json!({}))).await;
    refusal.is(Code::FailedPrecondition, "TOOL_UNUSABLE").mentions(&["confined", "/snap/juju/"]);
    assert!(ground.runs().is_empty());
    ground.assert_no_trace().await;
}

#[tokio::test]
async fn the_command_line_bootstraps_and_destroys_with_juju_2_9() {
    let ground = ground!();
    ground.script(json!({"version": "2.9.52"}));
    let (name, file) = (ground.name.as_str(), ground.folder.path().join("config.yaml"));
    fs::write(&file, "features: [first]\napi-port: 1\n").unwrap();
    let place = ["controller", "bootstrap", name, "--cluster", name, "--storage-class", name];
    let config = ["--config-file", file.to_str().unwrap(), "--config", "api-port=17071"];
    let printed = ground.cli_ok(&[&place[..], &config].concat()).await;
    assert_mentions(&printed, &["Bootstrap complete", "runs on cluster"]);
    assert_eq!(
        ground.runs()[0]["files"]["controller-config.yaml"],
        json!({"features": ["first"], "api-port": "17071", "controller-service-type": "cluster"})
    );

    let printed = ground.cli_ok(&["controller", "destroy", name]).await;
    assert_mentions(&printed, &["is destroyed"]);
    assert_eq!(ground.runs()[1]["arguments"], json!(["destroy-controller", name, "--yes"]));
    ground.assert_no_trace().await;
}
