//! Reaching into units: commands, files, relation data, secrets and history.

use std::fs;

use serde_json::{Value, json};
use tonic::Code;

use super::Stage;
use crate::support::{assert_mentions, eventually, merged, witness};

scenarios!(
    a_command_runs_on_each_kind_of_target_and_can_be_cancelled,
    a_file_is_copied_both_ways_or_not_at_all,
    relation_data_and_a_charms_secret_are_read,
);

/// Words that a shell, Juju or its store might take for more than text.
pub const AWKWARD: [&str; 6] = ["a b", "it's", "$HOME `id`", "", "juju-exec", "é\n*"];

async fn pair(stage: &Stage) -> String {
    let yaml = "applications: {db: {charm: ./witness, num_units: 2}, web: {charm: ./witness, num_units: 1}}
relations: [['web:in', 'db:out']]";
    stage.instance_of("units", json!({"source": witness::bundle(yaml, "1", "")})).await
}

/// The output of a script that must succeed.
pub async fn output(stage: &Stage, model: &str, target: &str, script: &str) -> String {
    stage.cli_ok(&["exec", model, target, "--script", script]).await.trim_end().to_owned()
}

async fn a_command_runs_on_each_kind_of_target_and_can_be_cancelled(stage: &Stage) {
    let model = &pair(stage).await;
    let exec = async |request| stage.start("Exec", merged(json!({"model": model}), request)).await;
    let ([web], db) = (stage.units(model, "web").await, stage.units::<2>(model, "db").await);
    let machine =
        stage.call("GetUnit", json!({"model": model, "unit": web})).await["unit"]["machine"].take();

    let arguments = [&["printf", "[%s]"][..], &AWKWARD].concat();
    let ran = exec(json!({"targets": [machine, "db", "db/leader", web], "arguments": arguments}))
        .await
        .end()
        .await
        .success();
    let tasks = ran["exec"]["tasks"].as_array().unwrap();
    let places =
        Vec::from_iter(tasks.iter().map(|it| [&it["machine"], &it["unit"]].map(Value::clone)));
    assert_eq!(json!(places), json!([[machine, ""], ["", db[0]], ["", db[1]], ["", web]]));
    for task in tasks {
        assert_eq!(task["stdout"], AWKWARD.map(|word| format!("[{word}]")).concat(), "{task}");
    }
    assert_eq!(output(stage, model, "db/leader", "is-leader").await, "True");
    assert_eq!(output(stage, model, &web, "true").await, "");

    for target in [&json!(web), &machine] {
        let ended = exec(json!({"targets": [target], "script": "echo out; echo err >&2; exit 3"}))
            .await
            .end()
            .await;
        ended.failure(Code::FailedPrecondition, "COMMAND_FAILED").mentions(&["exited with code 3"]);
        let task = &ended.outcome["exec"]["tasks"][0];
        assert_eq!(
            json!([task["stdout"], task["stderr"], task["return_code"]]),
            json!(["out\n", "err\n", 3])
        );
    }
    assert_eq!(
        stage.cli(&["exec", model, &web, "--", "sh", "-c", "exit 7"]).await.status.code(),
        Some(7)
    );

    cancel_a_command(stage, json!({"model": model, "targets": [web]})).await;
    cancel_a_command(stage, json!({"model": model, "targets": [machine]})).await;

    for (target, reason) in [
        ("db/99", "UNIT_NOT_FOUND"),
        ("99", "MACHINE_NOT_FOUND"),
        ("cache", "APPLICATION_NOT_FOUND"),
    ] {
        let request = json!({"model": model, "targets": [web, target], "script": "true"});
        stage.refusal("Exec", request).await.is(Code::NotFound, reason);
    }
    let complaint =
        stage.cli_error(&["exec", model, &web, "--container", "app", "--", "true"]).await;
    assert_mentions(&complaint, &["--container: only a unit on Kubernetes"]);
}

pub async fn cancel_a_command(stage: &Stage, request: Value) {
    let mut long =
        stage.start("Exec", merged(request, json!({"script": "sleep 600; sleep 600"}))).await;
    long.until("TASK_STATE_RUNNING").await;
    stage.call("CancelOperation", json!({"id": long.id})).await;
    assert_eq!(
        long.end().await.failure(Code::Cancelled, "CANCELLED").metadata["still_running"],
        "false"
    );
}

/// `flags` may name a container. It runs `UploadFile` and `DownloadFile` through the command line.
pub async fn copy_both_ways(stage: &Stage, model: &str, unit: &str, flags: &[&str]) {
    let shell = async |script: &str| {
        stage.cli_ok(&[&["exec", model, unit, "--script", script], flags].concat()).await
    };
    let there = shell("mktemp -d").await.trim().to_owned();
    let here = tempfile::tempdir().unwrap();
    let local = |name: &str| here.path().join(name).to_str().unwrap().to_owned();
    let copy =
        async |from: &str, to: &str| stage.cli(&[&["cp", model, from, to], flags].concat()).await;

    let large = Vec::from_iter((0..3_000_001_u32).map(|number| (number % 251) as u8));
    for (name, content) in [("it's $a b", &large[..]), ("empty", b""), ("note", b"hunter2\r\n")] {
        fs::write(local(name), content).unwrap();
        let sent = copy(&local(name), &format!("{unit}:{there}/")).await;
        let fetched = copy(&format!("{unit}:{there}/{name}"), &local("back")).await;
        assert!(sent.status.success() && fetched.status.success(), "{sent:?} {fetched:?}");
        assert!(fs::read(local("back")).unwrap() == content, "{name}");
    }
    shell(&format!("chmod 640 {there}/empty")).await;
    assert!(copy(&local("note"), &format!("{unit}:{there}/empty")).await.status.success());
    assert_eq!(
        shell(&format!("stat -c '%a %s' {there}/empty {there}/note")).await,
        "640 9\n644 9\n"
    );

    for (from, to, cause) in [
        (format!("{unit}:{there}/absent"), local("back"), "No such file"),
        (local("it's $a b"), format!("{unit}:{there}/absent/file"), "No such file"),
        (local("note"), format!("{unit}:{there}"), "it is a folder"),
    ] {
        assert_mentions(
            &String::from_utf8(copy(&from, &to).await.stderr).unwrap(),
            &[cause, "[COPY_FAILED]"],
        );
    }
    assert_eq!(fs::read(local("back")).unwrap(), b"hunter2\r\n");
    for size in [2, 4] {
        let part = json!({
            "model": model, "target": unit, "container": flags.get(1), "path": format!("{there}/note"),
            "size": size, "chunk": "YWJj",
        });
        stage.try_call("UploadFile", vec![part]).await.unwrap_err().mentions(&["bytes were sent"]);
    }
    assert_eq!(shell(&format!("wc -c <{there}/note")).await.trim(), "9");
    let no_part_is_left = async || !shell(&format!("ls -A {there}")).await.contains(".charmline");
    eventually("the broken uploads to be cleared", no_part_is_left).await;
    shell(&format!("rm -r {there}")).await;

    let history = stage.call("ListActionHistory", json!({"model": model})).await;
    assert!(!history.to_string().contains("hunter2") && !stage.log().contains("hunter2"));
    stage.logs(&["rpc=\"DownloadFile\"", "note in"]).await;
}

async fn a_file_is_copied_both_ways_or_not_at_all(stage: &Stage) {
    let model = stage.model_with("applications: {db: {charm: ./probe, num_units: 1}}").await;
    copy_both_ways(stage, &model, "db/leader", &[]).await;
    let relative = json!({"model": model, "target": "db/leader", "path": "note"});
    stage.refusal("DownloadFile", relative).await.is(Code::InvalidArgument, "INVALID_FIELD");
}

async fn relation_data_and_a_charms_secret_are_read(stage: &Stage) {
    let model = &pair(stage).await;
    let publish = "id=$(relation-ids out); relation-set -r $id --app url=db:5432; relation-set -r $id role=primary
        relation-set -r $(relation-ids ring) --app epoch=1; open-port 5432";
    output(stage, model, "db/leader", publish).await;
    output(stage, model, "web/leader", "relation-set -r $(relation-ids in) --app wants=orders")
        .await;
    let show = async |unit| stage.call("GetUnit", json!({"model": model, "unit": unit})).await;
    let relation = |shown: &Value, endpoint: &str| {
        shown["relations"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["endpoint"] == endpoint)
            .unwrap()
            .clone()
    };
    let (db, web) = (show("db/leader").await, show("web/leader").await);
    let leader = db["unit"]["name"].as_str().unwrap();
    assert_eq!(db["unit"]["open_ports"], json!(["5432/tcp"]));
    assert_eq!(relation(&db, "ring")["application_data"], json!({"epoch": "1"}), "{db}");
    assert_eq!(relation(&db, "out")["application_data"], json!({"wants": "orders"}), "{db}");
    let own = relation(&db, "out");
    assert_eq!(
        json!([own["own_application_data"], own["own_unit_data"]["role"]]),
        json!([{"url": "db:5432"}, "primary"])
    );
    let far = relation(&web, "in");
    assert_eq!(
        json!([far["related_endpoint"], far["application_data"]]),
        json!(["out", {"url": "db:5432"}]),
        "{web}"
    );
    assert_eq!(far["units"][leader]["data"]["role"], "primary", "{web}");
    assert_eq!(far["units"].as_object().unwrap().len(), 2, "{web}");

    let history = stage
        .call("ListStatusHistory", json!({"model": model, "unit": leader, "limit": 200}))
        .await;
    let statuses = history["statuses"].as_array().unwrap();
    for (agent, state) in [(true, "executing"), (false, "active")] {
        assert!(
            statuses.iter().any(|it| it["agent"] == agent && it["raw_state"] == state),
            "{history}"
        );
    }

    let reveal = |secret: &str| json!({"model": model, "secret": secret});
    if stage.major_version(model).await == 2 {
        stage
            .refusal("RevealSecret", reveal("login"))
            .await
            .is(Code::FailedPrecondition, "CONTROLLER_UNSUPPORTED");
        return;
    }
    let uri =
        output(stage, model, "db/leader", "secret-add --label login password=$(echo hunter)2")
            .await;
    output(stage, model, "web/leader", "secret-add --owner unit --label login key#base64=/w==")
        .await;
    let revealed = stage.call("RevealSecret", reveal(&uri)).await;
    assert_eq!(
        json!([revealed["secret"]["owner"], revealed["content"]["text"]]),
        json!(["db", {"password": "hunter2"}])
    );
    stage
        .refusal("RevealSecret", reveal("login"))
        .await
        .mentions(&["login of db", "login of web/"]);
    let own = stage
        .call("RevealSecret", merged(reveal("login"), json!({"owner": web["unit"]["name"]})))
        .await;
    assert_eq!(own["content"]["binary"], json!({"key": "/w=="}));
    let shown =
        stage.cli_ok(&["secrets", "show", model, "login", "--owner", "db", "--reveal"]).await;
    assert_mentions(&shown, &["password: hunter2"]);
    assert_eq!(stage.call("ListSecrets", json!({"model": model})).await["secrets"], json!([]));
    stage.logs(&["rpc=\"RevealSecret\"", "revision 1"]).await;
    assert!(!stage.log().contains("hunter2"));

    stage.cli_ok(&["secrets", "create", model, "token", "value=one"]).await;
    stage.cli_ok(&["secrets", "update", model, "token", "value=two"]).await;
    stage.cli_ok(&["secrets", "grant", model, "token", "db", "web"]).await;
    for _ in 0..2 {
        let revoked = stage
            .succeed("RevokeSecret", merged(reveal("token"), json!({"applications": ["web"]})))
            .await;
        assert_eq!(revoked["revoke_secret"]["secret"]["applications"], json!(["db"]));
    }
    let first = merged(reveal("token"), json!({"revision": 1}));
    assert_eq!(stage.call("RevealSecret", first.clone()).await["content"]["text"]["value"], "one");
    let removed = stage.succeed("RemoveSecretRevision", first.clone()).await;
    assert_eq!(removed["remove_secret_revision"]["secret"]["revisions"], json!([2]));
    stage.refusal("RevealSecret", first).await.is(Code::NotFound, "REVISION_NOT_FOUND");
    let only = merged(reveal("token"), json!({"revision": 2}));
    stage
        .refusal("RemoveSecretRevision", only)
        .await
        .is(Code::FailedPrecondition, "CHANGE_NOT_POSSIBLE");
}
