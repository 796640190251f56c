//! The main job on real pods. The sandbox runs none, so these have only the live form.

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;
use tonic::Code;

use super::Stage;
use super::units::{AWKWARD, cancel_a_command, copy_both_ways};
use crate::support::witness::{self, BROKEN, CONTAINER, assert_seen};
use crate::support::{assert_mentions, live_kubeconfig, merged, zip_of_folder};

const GREETER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/greeter");
const STORE: &str = "storage:\n  data: {type: filesystem}\n";

live_scenarios!(
    with_cluster:
    a_bundle_of_sidecar_charms_lives_its_whole_life,
    a_broken_sidecar_charm_is_undone_and_a_stuck_unit_is_forced_out,
    volumes_go_only_by_decision,
    a_crashing_pods_last_words_explain_its_deployment,
    commands_and_files_reach_both_containers_of_a_pod,
    the_example_chart_serves_its_page_and_explains_a_bad_upgrade,
);

async fn with_cluster(scenario: impl AsyncFnOnce(&Stage, &str)) {
    let Some(kubeconfig) = live_kubeconfig() else { return };
    let perform = async |stage: &Stage| {
        let cluster = stage.unique("node");
        stage.at_the_end("RemoveCluster", json!({"name": cluster}));
        let class =
            kubectl(&["get", "storageclass", "-o", "jsonpath={.items[0].metadata.name}"]).await;
        let request = json!({"name": cluster, "kubeconfig": kubeconfig, "storage_class": class});
        stage.succeed("AddCluster", request).await;
        scenario(stage, &cluster).await;
    };
    Stage::live_with_rigs_urls().await.perform(perform).await;
}

pub async fn kubectl(arguments: &[&str]) -> String {
    let kubeconfig = std::env::var("CHARMLINE_LIVE_KUBECONFIG").unwrap();
    let mut command = Command::new("kubectl");
    let output =
        command.arg("--kubeconfig").arg(kubeconfig).args(arguments).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn lone(edition: &str, units: u32, metadata: &str) -> Value {
    let yaml = format!(
        "bundle: kubernetes
applications:
  db: {{charm: ./witness, scale: {units}, resources: {{image: 'rig.invalid/workload:1'}}}}"
    );
    witness::bundle(&yaml, edition, &format!("{CONTAINER}{metadata}"))
}

async fn a_bundle_of_sidecar_charms_lives_its_whole_life(stage: &Stage, cluster: &str) {
    let source = |edition, image: u32| {
        let resources = format!("resources: {{image: 'rig.invalid/workload:{image}'}}");
        let yaml = format!(
            "bundle: kubernetes
applications:
  db: {{charm: ./witness, scale: 2, {resources}}}
  web: {{charm: ./witness, scale: 1, {resources}}}
relations: [['web:in', 'db:out']]"
        );
        witness::bundle(&yaml, edition, CONTAINER)
    };
    let name =
        stage.instance_of("pods", json!({"cluster": cluster, "source": source("1", 1)})).await;
    let all_run = async |edition: u32, image: u32| {
        let facts = [format!("edition={edition}"), format!("image={image}")];
        let facts = facts.each_ref().map(String::as_str);
        assert_seen(stage, &name, "db", 2, &facts).await;
        assert_seen(stage, &name, "web", 1, &facts).await;
        let images = "jsonpath={.items[*].spec.containers[?(@.name=='app')].image}";
        let running =
            ["get", "pods", "-n", &name, "--field-selector=status.phase=Running", "-o", images];
        let expected = vec![format!("rig.invalid/workload:{image}"); 3].join(" ");
        assert_eq!(kubectl(&running).await, expected);

        let request = json!({"model": name, "application": "db", "action": "report"});
        let ended = stage.start("RunAction", request).await.end().await;
        ended.success();
        assert_eq!(ended.log(), [format!("edition {edition}")]);
        assert_eq!(ended.task()["results"]["leader"], "True");
    };
    let change = async |rpc, fields| {
        stage.succeed(rpc, merged(json!({"name": name, "wait": {"settle": "0s"}}), fields)).await
    };
    all_run(1, 1).await;
    change("Upgrade", json!({"source": source("2", 1)})).await;
    all_run(2, 1).await;
    change("Upgrade", json!({"source": source("2", 2)})).await;
    all_run(2, 2).await;
    change("Rollback", json!({"revision": 1})).await;
    all_run(1, 1).await;
    assert_eq!(stage.call("GetInstanceStatus", json!({"name": name})).await["drift"], json!([]));

    change("Uninstall", json!({})).await;
    assert_eq!(
        stage.call("CheckModels", json!({"models": [name]})).await["missing"],
        json!([name])
    );
    assert_eq!(kubectl(&["get", "pods", "-n", &name, "-o", "name"]).await, "");
}

async fn a_broken_sidecar_charm_is_undone_and_a_stuck_unit_is_forced_out(
    stage: &Stage,
    cluster: &str,
) {
    let name =
        stage.instance_of("stuck", json!({"cluster": cluster, "source": lone("1", 1, "")})).await;
    let wait = json!({"settle": "0s", "error_grace": "0s"});
    let upgrade = async |atomic| {
        let request =
            json!({"name": name, "source": lone(BROKEN, 1, ""), "atomic": atomic, "wait": wait});
        stage.start("Upgrade", request).await.end().await
    };
    let ended = upgrade(true).await;
    let failure = ended.failure(Code::FailedPrecondition, "WORKLOAD_FAILED");
    failure.mentions(&["has been changed back, and the workloads are ready"]);
    assert_seen(stage, &name, "db", 1, &["edition=1"]).await;

    upgrade(false).await.failure(Code::FailedPrecondition, "WORKLOAD_FAILED");
    let request =
        json!({"model": name, "application": "db", "count": 0, "force": true, "wait": wait});
    let scaled = stage.succeed("ScaleApplication", request).await;
    assert_eq!(scaled["scale_application"]["removed"], json!(["db/0"]));
}

async fn volumes_go_only_by_decision(stage: &Stage, cluster: &str) {
    let name = stage
        .instance_of("claims", json!({"cluster": cluster, "source": lone("1", 2, STORE)}))
        .await;
    // Juju 4 deletes the claim of a unit that has gone, and retains its volume.
    let volumes = async || {
        let own = format!(
            "jsonpath={{range .items[?(@.spec.claimRef.namespace=='{name}')]}}kept{{.metadata.deletionTimestamp}} {{end}}"
        );
        kubectl(&["get", "pv", "-o", &own]).await
    };
    assert_eq!(volumes().await, "kept kept ");
    let is_juju_4 = stage.major_version(&name).await == 4;

    let db = json!({"model": name, "application": "db", "wait": {"settle": "0s"}});
    stage.succeed("ScaleApplication", merged(db.clone(), json!({"count": 1}))).await;
    assert_eq!(volumes().await, "kept kept ");
    stage.succeed("DestroyApplication", db).await;
    assert_eq!(volumes().await, "kept kept ");

    let ended = stage.start("Uninstall", json!({"name": name})).await.end().await;
    ended.failure(Code::FailedPrecondition, "STORAGE_DECISION_REQUIRED");
    assert_eq!(volumes().await, "kept kept ");
    let decided = json!({"name": name, "destroy_storage": true});
    let limited = merged(decided.clone(), json!({"options": {"progress_timeout": "100s"}}));
    let ended = stage.start("Uninstall", limited).await.end().await;
    // Juju 4 sometimes never detaches the filesystem of a unit that has gone.
    if is_juju_4 && ended.outcome["error"].is_object() {
        let failure = ended.failure(Code::DeadlineExceeded, "NO_PROGRESS");
        failure.mentions(&["storage data/", "its unit has gone, so it may need `force`"]);
        eprintln!("Juju left storage attached, and the service said so: {}", failure.message);
        stage.succeed("Uninstall", merged(decided, json!({"force": true}))).await;
        return;
    }
    ended.success();
    assert_eq!(kubectl(&["get", "pvc", "-n", &name, "-o", "name"]).await, "");
    if is_juju_4 {
        assert_eq!(volumes().await, "");
    }
}

async fn a_crashing_pods_last_words_explain_its_deployment(stage: &Stage, cluster: &str) {
    let namespace = stage.unique("crash");
    kubectl(&["create", "namespace", &namespace]).await;
    let script = r"seq 100; printf 'no database at \377db:5432\n' >&2; exit 3";
    let image = "--image=rig.invalid/workload:1";
    kubectl(&["-n", &namespace, "create", "deployment", "web", image, "--", "sh", "-c", script])
        .await;
    // With no probe, Kubernetes counts a pod as available in the moment before it crashes.
    kubectl(&["-n", &namespace, "patch", "deploy/web", "-p", r#"{"spec":{"minReadySeconds":60}}"#])
        .await;
    let wait = ["wait", "--cluster", cluster, "-n", &namespace];
    let backs_off = "jsonpath={.status.containerStatuses[0].restartCount}=2";
    stage.cli_ok(&[&wait[..], &["pods", "-l", "app=web", "--for", backs_off]].concat()).await;

    let complaint =
        stage.cli_error(&[&wait[..], &["deploy/web", "--timeout", "2s"]].concat()).await;
    kubectl(&["delete", "namespace", &namespace, "--wait=false"]).await;
    assert!(complaint.starts_with("cause: pods/web-"), "{complaint}");
    let last_words = "no database at \u{fffd}db:5432";
    assert_mentions(
        &complaint,
        &["exited with code 3", last_words, "BackOff", "also: deployments", "[TIMEOUT]"],
    );
    assert!(!complaint.contains("\n    50\n"), "{complaint}");
    eprintln!("{complaint}");
}

async fn commands_and_files_reach_both_containers_of_a_pod(stage: &Stage, cluster: &str) {
    let name =
        &stage.instance_of("reach", json!({"cluster": cluster, "source": lone("1", 1, "")})).await;
    let in_app = ["exec", name, "db/0", "--container", "app", "--"];
    assert_eq!(stage.cli_ok(&[&in_app[..], &["cat", "/version"]].concat()).await, "1\n");
    let printed = stage.cli_ok(&[&in_app[..], &["printf", "[%s]"], &AWKWARD].concat()).await;
    assert_eq!(printed, AWKWARD.map(|word| format!("[{word}]")).concat());
    assert_eq!(
        stage.cli(&[&in_app[..], &["sh", "-c", "exit 4"]].concat()).await.status.code(),
        Some(4)
    );
    let complaint =
        stage.cli_error(&["exec", name, "db/0", "--container", "other", "--", "true"]).await;
    assert_mentions(&complaint, &["it has: app"]);
    for container in ["", "app"] {
        cancel_a_command(stage, json!({"model": name, "targets": ["db"], "container": container}))
            .await;
    }
    copy_both_ways(stage, name, "db/0", &[]).await;
    copy_both_ways(stage, name, "db/leader", &["--container", "app"]).await;
}

async fn the_example_chart_serves_its_page_and_explains_a_bad_upgrade(
    stage: &Stage,
    cluster: &str,
) {
    let name = stage.unique("greeter");
    let source = json!({"archive": zip_of_folder(Path::new(GREETER))});
    let values = json!({"image": "rig.invalid/workload:1", "greeting": "Welcome", "replicas": 2});
    let request = json!({"name": name, "cluster": cluster, "namespace": name, "source": source, "values": values});
    let page = async || {
        let fetch = [
            "exec",
            "-n",
            &name,
            &format!("deploy/{name}"),
            "--",
            "wget",
            "-qO-",
            "127.0.0.1:8080",
        ];
        kubectl(&fetch).await
    };
    let installed = stage.start("Install", request).await.end().await;
    installed.success();
    assert_eq!((installed.log(), &*page().await), (vec!["the greeter is open"], "Welcome\n"));

    let options = json!({"timeout": "25s"});
    let bad = json!({"name": name, "values": {"greeting": ""}, "atomic": true, "options": options});
    let ended = stage.start("Upgrade", bad).await.end().await;
    ended.failure(Code::DeadlineExceeded, "TIMEOUT").mentions(&["undone, and is ready"]);
    assert_mentions(&ended.outcome["error"]["diagnosis"].to_string(), &["there is nothing to say"]);
    assert_eq!(page().await, "Welcome\n");

    let status = stage.call("GetInstanceStatus", json!({"name": name})).await;
    assert_eq!((&status["ready"], &status["drift"]), (&json!(true), &json!([])));
    let listed = stage.call("ListReleases", json!({"cluster": cluster, "namespace": name})).await;
    assert_eq!(listed["releases"][0]["status"], "deployed");
    stage.succeed("Uninstall", json!({"name": name})).await;
    assert_eq!(kubectl(&["get", "-n", &name, "deploy,job,service,secret", "-o", "name"]).await, "");
}
