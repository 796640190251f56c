//! Secrets in the configuration file, in the files that it names, and in the environment.

use serde_json::{Value, json};

use super::trial::{MARK, Trial, mark};
use crate::configuration::{Setup, kubeconfig_for};
use crate::support::{Web, merged};

/// `given` is the sandbox's registration.
pub fn marked(given: &Value, web: &Web) -> Setup {
    let controller = |more| {
        let reach =
            json!({"endpoints": given["endpoints"], "ca_certificate": given["ca_certificate"]});
        merged(reach, more)
    };
    let repository = |more| {
        merged(json!({"url": web.url("/declared"), "ca_certificate": web.ca_certificate}), more)
    };
    let config = json!({
        "controllers": [
            controller(json!({
                "name": "declared", "user": "admin", "password": given["user_password"]["password"],
                "model_config": {"apt-mirror": mark("declared-model-config")},
            })),
            controller(json!({"name": "wrong", "user": "admin", "password_file": "secret"})),
            controller(json!({"name": "jaas", "client_id": "robot", "client_secret": mark("client")})),
        ],
        "clusters": [{"name": "declared", "kubeconfig": "kubeconfig"}],
        "repositories": [
            repository(json!({"name": "basic", "user": "bob", "password": mark("declared-password")})),
            repository(json!({"name": "bearer", "token_file": "secret"})),
        ],
    });
    Setup::new(config.to_string())
        .with("secret", mark("file"))
        .with("kubeconfig", kubeconfig_for(web, &mark("declared-kubeconfig")).to_string())
}

pub async fn use_what_is_declared(trial: &Trial) {
    for name in ["wrong", "jaas"] {
        trial.refused("CheckController", json!({"name": name})).await;
    }
    let model = json!({"controller": "declared", "model": "defaults"});
    let inputs = ["declared-model-config"];
    trial.quoted_by_juju("ModelManager.CreateModel", &inputs, "CreateModel", model).await;
    trial.refused("CheckCluster", json!({"name": "declared"})).await;
    trial.accepted("SyncRepositories", json!({})).await;
    let visits = trial.web.visits();
    assert!(visits.len() >= 3 && visits.iter().all(|it| it.authorization.is_some()), "{visits:?}");
    for rpc in ["ListControllers", "ListClusters", "ListRepositories"] {
        trial.search(rpc, trial.call(rpc, json!({})).await.to_string());
    }
}

#[tokio::test]
async fn a_secret_in_the_wrong_place_is_not_quoted_as_the_start_is_refused() {
    let controller =
        |more| format!("controllers: [{{name: a, endpoints: ['127.0.0.1:1'], user: u, {more}}}]");
    let controllers = [
        "password: [SECRET]",
        "password: *SECRET",
        "password: 'SECRET",
        "password:SECRET",
        "password: a,SECRET",
        "password_file: SECRET",
        "password: p, default: SECRET",
        "password: p, ca_certificate: SECRET",
        "password: p, model_config: SECRET",
        "password: p, model_config: {key:SECRET}",
        "password: p, model_config: {key: !!int SECRET}",
    ];
    let others = [
        "SECRET",
        "SECRET: a",
        "artifact_grace: SECRET",
        "controllers: SECRET",
        "controllers: [SECRET]",
        "controllers: [{name: a, endpoints: ['u:SECRET@127.0.0.1:1']}]",
        "clusters: [{name: a, kubeconfig: 'users: [{user: {token: SECRET}}]'}]",
        "clusters: [{name: a, kubeconfig: secret}]",
        "juju_data: .",
        "repositories: [{name: 'https://u:SECRET@127.0.0.1', url: a}]",
        "repositories: [{name: a, url: 'https://u:SECRET@127.0.0.1'}]",
        "repositories: [{name: a, url: 'https://127.0.0.1', token: 'SECRET SECRET'}]",
    ];
    let trace = ("RUST_LOG", "trace");
    for config in controllers.map(controller).into_iter().chain(others.map(str::to_owned)) {
        let setup = Setup::new(config.replace("SECRET", MARK))
            .with("secret", MARK)
            .with("controllers.yaml", "controllers: {}")
            .with("accounts.yaml", format!("controllers: {{a: {MARK}}}"));
        let said = setup.refusal(&[trace]).await;
        assert!(!said.contains(MARK), "{config}: {said}");
    }
    let said = Setup::new("").refusal(&[trace, ("CHARMLINE_ARTIFACT_GRACE", MARK)]).await;
    assert!(!said.contains(MARK), "{said}");
}
