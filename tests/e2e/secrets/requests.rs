//! Secrets in requests. Each is sent where it is accepted, and where it is refused.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::trial::{MARK, Trial, mark};
use crate::configuration::kubeconfig_for;
use crate::controllers::registration;
use crate::support::{Page, SshHost, merged, probe_bundle, zip_of};

/// A charm that quotes its config in its status.
fn talkative_charm() -> String {
    zip_of(&[
        ("metadata.yaml", "name: talker\nresources: {image: {type: oci-image}}"),
        ("manifest.yaml", "bases: [{name: ubuntu, channel: '24.04'}]"),
        (
            "config.yaml",
            "options: {a: {type: string}, b: {type: string}, c: {type: string}, d: {type: string}}",
        ),
        ("dispatch", "#!/bin/sh\nstatus-set active \"using $(config-get --format=json)\""),
    ])
}

fn unsettled(request: Value) -> Value {
    merged(request, json!({"wait": {"settle": "0s"}}))
}

pub async fn bundles_and_upgrades(trial: &Trial) {
    let inputs = |round: &str| {
        ["bundle", "overlay", "include", "parameter"].map(|it| format!("{round}-{it}"))
    };
    let request = |name: &str, inputs: &[String; 4]| {
        let [bundle, overlay, include, parameter] = inputs.each_ref().map(|input| mark(input));
        let talker = json!({
            "charm": "./talker", "num_units": 1, "resources": {"image": "example.test/talker:1"},
            "options": {"a": bundle, "c": "include-file://included"},
        });
        let applications = json!({"db": {"charm": "./probe", "num_units": 1}, "talker": talker});
        let more = json!({
            "overlays": [{"yaml": format!("applications: {{talker: {{options: {{b: {overlay}}}}}}}")}],
            "files": {"./talker": {"data": talkative_charm()}, "included": {"data": BASE64_STANDARD.encode(include)}},
        });
        let source = merged(probe_bundle(&json!({"applications": applications}).to_string()), more);
        unsettled(
            json!({"name": name, "source": source, "parameters": {"talker": {"config": {"d": parameter}}}}),
        )
    };
    let (first, second) = (inputs("first"), inputs("second"));
    let events = trial.accepted("Install", request("shop", &first)).await;
    assert!(events.contains("using {") && events.contains("[redacted]"), "{events}");

    let upgrade = request("shop", &second);
    trial.accepted("Upgrade", merged(upgrade.clone(), json!({"dry_run": true}))).await;
    let quoted = second.each_ref().map(String::as_str);
    trial.quoted_by_juju("Application.SetConfigs", &quoted, "Upgrade", upgrade.clone()).await;
    trial.accepted("Upgrade", upgrade).await;
    trial.accepted("Rollback", unsettled(json!({"name": "shop", "revision": 1}))).await;
    trial.search(
        "ListRevisions",
        trial.call("ListRevisions", json!({"name": "shop"})).await.to_string(),
    );

    let alone = json!({"applications": {"db": {"charm": "./probe", "options": {"fail-in": mark("option")}}}});
    let other = unsettled(json!({"name": "other", "source": probe_bundle(&alone.to_string())}));
    trial.quoted_by_juju("Application.Deploy", &["option"], "Install", other).await;
}

pub async fn malformed_sources(trial: &Trial) {
    // As text that YAML takes for a number, and that no number can hold.
    const HEXADECIMAL_KEY: &str = "73195e46802";
    trial.also_secret(HEXADECIMAL_KEY);
    for options in [
        format!("{{failures: {MARK}}}"),
        format!("{{a: {MARK}, b: ["),
        format!("[{MARK}]"),
        MARK.to_owned(),
        format!("{{a: *{MARK}}}"),
        format!("{{a: !!int {MARK}}}"),
        format!("{{a: {HEXADECIMAL_KEY}}}"),
    ] {
        let bad = format!("applications: {{db: {{charm: ./probe, options: {options}}}}}");
        let overlaid = merged(
            probe_bundle("applications: {db: {charm: ./probe}}"),
            json!({"overlays": [{"yaml": bad}]}),
        );
        for source in [probe_bundle(&bad), overlaid] {
            trial.refused("Install", json!({"name": "bad", "source": source})).await;
        }
    }
    let source = probe_bundle("applications: {db: {charm: ./probe}}");
    let parameters = json!({"db": {"config": {"failures": mark("parameter")}}});
    trial
        .refused("Install", json!({"name": "bad", "source": source, "parameters": parameters}))
        .await;
}

pub async fn actions(trial: &Trial) {
    let action = |name: &str, key: &str| json!({"model": "shop", "application": "db", "action": name, "parameters": {key: mark("action")}});
    let echo = action("namesakes", "model");
    trial.quoted_by_juju("Action.EnqueueOperation", &["action"], "RunAction", echo.clone()).await;
    trial.refused("RunAction", action("typed", "count")).await;
    // An action's result is the caller's to read, and is stored like the rest.
    assert!(trial.succeed("RunAction", echo).await.to_string().contains(MARK));
}

pub async fn applications_and_registries(trial: &Trial) {
    let about = |more| unsettled(merged(json!({"model": "shop", "application": "web"}), more));
    let image = |reference: &str| {
        let image = json!({"reference": reference, "user": "u", "password": mark("registry")});
        about(
            json!({"source": {"archive": talkative_charm()}, "resources": {"image": {"image": image}}}),
        )
    };
    trial.refused("DeployApplication", image("")).await;
    trial.accepted("DeployApplication", image("example.test/talker:1")).await;
    trial.accepted("RefreshApplication", image("example.test/talker:2")).await;

    let config = about(json!({"config": {"a": mark("config")}}));
    trial
        .quoted_by_juju(
            "Application.SetConfigs",
            &["config"],
            "SetApplicationConfig",
            config.clone(),
        )
        .await;
    trial.accepted("SetApplicationConfig", config).await;
}

pub async fn models_and_user_secrets(trial: &Trial, series: &str) {
    let config = |input| json!({"model": "lab", "config": {"apt-mirror": mark(input)}});
    let secret = |key: &str, input| json!({"model": "lab", key: "login", "content": {"text": {"password": mark(input)}}});
    for (rpc, method, input, request) in [
        ("CreateModel", "ModelManager.CreateModel", "new-model", config("new-model")),
        ("SetModelConfig", "ModelConfig.ModelSet", "model", config("model")),
        ("CreateSecret", "Secrets.CreateSecrets", "new-secret", secret("name", "new-secret")),
        ("UpdateSecret", "Secrets.UpdateSecrets", "secret", secret("secret", "secret")),
    ] {
        if series == "2.9" && method.starts_with("Secrets.") {
            continue;
        }
        trial.quoted_by_juju(method, &[input], rpc, request.clone()).await;
        trial.accepted(rpc, request).await;
    }
}

pub async fn clouds_and_controllers(trial: &Trial) {
    let definition = json!({"type": "kubernetes", "auth_types": ["oauth2"]});
    let cloud =
        json!({"name": "edge", "definition": definition, "config": {"apt-mirror": mark("cloud")}});
    let credential = json!({"cloud": "edge", "name": "key", "auth_type": "oauth2", "attributes": {"Token": mark("credential")}});
    for (rpc, method, input, request) in [
        ("AddCloud", "Cloud.AddCloud", "cloud", cloud),
        ("AddCredential", "Cloud.UpdateCredentialsCheckModels", "credential", credential),
    ] {
        trial.quoted_by_juju(method, &[input], rpc, request.clone()).await;
        trial.accepted(rpc, request).await;
    }

    let register = |changes| merged(registration(trial.sandbox.juju_data(), "twin"), changes);
    let client = json!({"client_id": "robot", "client_secret": mark("client")});
    for changes in [
        json!({"user_password": {"password": mark("password")}}),
        json!({"user_password": null, "client_credentials": client}),
        json!({"endpoints": [format!("admin:{}@127.0.0.1:1", mark("endpoint"))]}),
    ] {
        trial.refused("RegisterController", register(changes)).await;
    }
    trial
        .accepted(
            "RegisterController",
            register(json!({"model_config": {"apt-mirror": mark("defaults")}})),
        )
        .await;
}

pub async fn clusters_and_repositories(trial: &Trial) {
    let web = &trial.web;
    let kubeconfig = kubeconfig_for(web, &mark("kubeconfig")).to_string();
    let cluster = |source| merged(json!({"name": "added", "readiness_only": true}), source);
    let credentials = |login| {
        let reach = json!({"endpoint": web.origin, "ca_certificate": web.ca_certificate});
        cluster(json!({"credentials": merged(reach, login)}))
    };
    let basic = credentials(json!({"user": "bob", "password": mark("cluster-password")}));
    trial.accepted("AddCluster", cluster(json!({"kubeconfig": kubeconfig}))).await;
    trial.accepted("AddCluster", basic.clone()).await;
    trial.refused("CheckCluster", json!({"name": "added"})).await;
    trial
        .refused("AddCluster", cluster(json!({"kubeconfig": kubeconfig.replace("}}]}", "")})))
        .await;
    let key = json!({"client_certificate": web.ca_certificate, "client_key": mark("client-key")});
    trial.refused("AddCluster", credentials(key)).await;

    let repository = |login| {
        merged(
            json!({"name": "added", "url": web.url("/added"), "ca_certificate": web.ca_certificate}),
            login,
        )
    };
    let token = repository(json!({"token": mark("repository-token")}));
    let password = json!({"basic": {"user": "bob", "password": mark("repository-password")}});
    trial.accepted("AddRepository", token.clone()).await;
    trial.accepted("AddRepository", repository(password)).await;
    let url = web.serve(&format!("/added/a.yaml?key={}", mark("query")), Page::Status(500));
    trial.refused("Install", json!({"name": "far", "source": {"url": {"url": url}}})).await;

    web.require("Bearer another");
    trial.refused("AddCluster", basic).await;
    trial.refused("AddRepository", token).await;
}

pub async fn ssh_keys(trial: &Trial) {
    let Some(host) = SshHost::start().await else { return };
    let passphrase = mark("passphrase");
    host.make_key("locked", "ed25519", &passphrase).await;
    let [locked, open] = ["etc/locked_key", "etc/guest_key"].map(|file| host.read(file));
    // The fifth line of such a key holds its private half.
    for key in [&locked, &open] {
        trial.also_secret(key.lines().nth(4).unwrap());
    }
    let request = |changes| unsettled(merged(host.request("lab"), changes));
    for changes in [
        json!({"private_key": mark("ssh-key")}),
        json!({"private_key": locked, "passphrase": mark("wrong-passphrase")}),
        // The host does not know this key.
        json!({"private_key": locked, "passphrase": passphrase}),
    ] {
        trial.refused("EnrolMachine", request(changes)).await;
    }
    trial.accepted("EnrolMachine", request(json!({}))).await;
}
