//! What needs the rig's `juju` command or its bare hosts, and so has only the live form.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tonic::Code;

use super::Stage;
use crate::support::streams::until;
use crate::support::witness::{self, assert_seen};
use crate::support::{Server, eventually, in_time, live_rig};

live_scenarios!(in_rig: a_host_is_enrolled_and_juju_ssh_reaches_it, a_user_who_is_no_admin_works_by_cookie);

async fn in_rig(scenario: impl AsyncFnOnce(&Stage, &Path)) {
    let Some(rig) = live_rig() else { return };
    Stage::live().await.perform(async |stage: &Stage| scenario(stage, &rig).await).await;
}

/// Gives what the command printed, or else its complaint.
async fn run(command: &mut Command, input: &str) -> Result<String, String> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = in_time("a command", child.wait_with_output()).await.unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

async fn juju(store: &Path, arguments: &[&str], input: &str) -> Result<String, String> {
    run(Command::new("juju").env("JUJU_DATA", store).args(arguments), input).await
}

async fn a_host_is_enrolled_and_juju_ssh_reaches_it(stage: &Stage, rig: &Path) {
    let model = stage.model_name("hosts");
    stage.succeed("CreateModel", json!({"model": model})).await;
    let script = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("scripts/juju-rig");
    let address = run(Command::new(script).arg("host").arg(rig).arg(&model), "").await.unwrap();

    let request = json!({
        "model": model, "host": address, "user": "ubuntu", "trust_first_use": true,
        "private_key": fs::read_to_string(rig.join("ssh_key")).unwrap(), "skip_package_updates": true,
    });
    let machine = stage.succeed("EnrolMachine", request).await["enrol_machine"]["machine"].take();
    assert_eq!((&machine["raw_state"], &machine["manual"]), (&json!("started"), &json!(true)));

    let request = json!({
        "model": model, "application": "db", "source": {"archive": witness::charm("1", "")},
        "base": machine["base"], "placement": [machine["id"]], "wait": {"settle": "0s"},
    });
    stage.succeed("DeployApplication", request).await;
    assert_seen(stage, &model, "db", 1, &["edition=1"]).await;

    // `juju ssh` knows only the models that its store lists.
    juju(&stage.juju_data, &["models"], "").await.unwrap();
    let [unit] = stage.units(&model, "db").await;
    let ssh = ["ssh", "-m", &model, "--no-host-key-checks", &unit, "hostname"];
    let logs_in = async || juju(&stage.juju_data, &ssh, "").await.is_ok_and(|name| name == model);
    eventually("the agent to install the store's key", logs_in).await;
}

async fn a_user_who_is_no_admin_works_by_cookie(stage: &Stage, rig: &Path) {
    let (user, admin) = (stage.unique("user"), &stage.juju_data);
    let password = uuid::Uuid::new_v4().to_string();
    juju(admin, &["add-user", &user], "").await.unwrap();
    juju(admin, &["change-user-password", &user], &format!("{password}\n{password}\n"))
        .await
        .unwrap();
    juju(admin, &["grant-cloud", &user, "add-model", "rig"], "").await.unwrap();
    // A cloud that the user may not use makes Juju 4 refuse the whole list.
    let other = stage.unique("cloud");
    let definition = json!({"type": "kubernetes", "auth_types": ["userpass"], "endpoint": "https://127.0.0.1:1"});
    stage.at_the_end("RemoveCloud", json!({"name": other}));
    stage.succeed("AddCloud", json!({"name": other, "definition": definition})).await;

    let store = TempDir::new().unwrap();
    fs::copy(admin.join("controllers.yaml"), store.path().join("controllers.yaml")).unwrap();
    juju(store.path(), &["login", "-u", &user, "--no-prompt"], &format!("{password}\n"))
        .await
        .unwrap();
    assert!(!fs::read_to_string(store.path().join("accounts.yaml")).unwrap().contains(&password));
    let server = Server::start(&["--juju-data", store.path().to_str().unwrap()]).await;

    let mut registration = crate::controllers::registration(admin, "mine");
    registration["user_password"] = json!({"user": user, "password": password});
    server.succeed("RegisterController", registration).await;
    assert_eq!(server.call("ListClouds", json!({})).await["clouds"][0]["name"], "rig");
    let credentials: Value =
        serde_yaml::from_slice(&fs::read(rig.join("juju/credentials.yaml")).unwrap()).unwrap();
    let mut attributes = credentials["credentials"]["rig"]["rig"].clone();
    let auth_type = attributes.as_object_mut().unwrap().remove("auth-type");
    let credential =
        json!({"cloud": "rig", "name": "own", "auth_type": auth_type, "attributes": attributes});
    server.succeed("AddCredential", credential).await;

    let name = stage.unique("own");
    stage.at_the_end(
        "DestroyModel",
        json!({"model": format!("{user}/{name}"), "force": true, "destroy_storage": true}),
    );
    for (rpc, edition) in [("Install", "1"), ("Upgrade", "2")] {
        let source =
            witness::bundle("applications: {db: {charm: ./witness, num_units: 1}}", edition, "");
        server
            .succeed(rpc, json!({"name": name, "source": source, "wait": {"settle": "0s"}}))
            .await;
        assert_seen(&server, &name, "db", 1, &[&format!("edition={edition}")]).await;
    }
    server
        .succeed("RunAction", json!({"model": name, "application": "db", "action": "report"}))
        .await;
    let log = server.open("StreamModelLog", vec![json!({"model": name, "sources": ["db"]})]).await;
    until(&mut log.unwrap().into_inner(), "db/").await;
    let foreign = server.refusal("GetModelStatus", json!({"model": "admin/controller"})).await;
    foreign.is(Code::NotFound, "MODEL_NOT_FOUND");
    assert_eq!(server.succeed("Uninstall", json!({"name": name})).await["uninstall"]["gone"], true);
}
