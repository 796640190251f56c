//! Controllers and clouds.

use serde_json::json;
use tonic::Code;

use super::Stage;
use crate::controllers::registration;
use crate::support::merged;

scenarios!(a_controller_is_registered_used_and_removed, a_cloud_and_its_credential_come_and_go);

async fn a_controller_is_registered_used_and_removed(stage: &Stage) {
    let name = stage.unique("twin");
    let (named, config) =
        (json!({"name": name}), json!({"model_config": {"logging-config": "<root>=INFO"}}));
    let request = merged(registration(&stage.juju_data, &name), config);
    for _ in 0..2 {
        stage.succeed("RegisterController", request.clone()).await;
    }
    let given = stage.call("CheckController", json!({})).await["controller"].take();
    let twin = stage.call("GetController", named.clone()).await["controller"].take();
    for fact in ["uuid", "juju_version", "user", "cloud"] {
        assert!(twin[fact] == given[fact] && twin[fact] != "", "{fact}: {twin}");
    }
    assert_eq!(twin["health"]["healthy"], true);
    assert_eq!(twin["model_config_keys"], json!(["logging-config"]));
    for flag in ["is_default", "read_only"] {
        assert!(given[flag] == true && twin[flag] == false, "{flag}");
    }

    let first = stage.call("ListControllers", json!({"page_size": 1})).await;
    let rest = stage.call("ListControllers", json!({"page_token": first["next_page_token"]})).await;
    let all = [&first, &rest].into_iter().flat_map(|page| page["controllers"].as_array().unwrap());
    assert_eq!(all.filter(|listed| listed["name"] == name).count(), 1);
    // Other scenarios add and remove clouds meanwhile.
    let own_cloud = async |controller| {
        let listed = stage.call("ListClouds", json!({"controller": controller})).await;
        let mut clouds = listed["clouds"].as_array().unwrap().iter();
        clouds.find(|cloud| cloud["hosts_controller"] == true).unwrap().clone()
    };
    assert_eq!(own_cloud(name.as_str()).await, own_cloud("").await);

    let destruction = stage.refusal("DestroyController", named.clone()).await;
    destruction.is(Code::FailedPrecondition, "CONTROLLER_NOT_BOOTSTRAPPED");
    let namesake =
        stage.refusal("BootstrapController", json!({"name": name, "cluster": name})).await;
    namesake.is(Code::AlreadyExists, "CONTROLLER_EXISTS");

    stage.succeed("RemoveController", named.clone()).await;
    stage.refusal("GetController", named).await.is(Code::NotFound, "CONTROLLER_NOT_FOUND");
}

async fn a_cloud_and_its_credential_come_and_go(stage: &Stage) {
    let name = stage.unique("cloud");
    let named = json!({"name": name});
    stage.at_the_end("RemoveCloud", named.clone());
    let definition = json!({
        "type": "kubernetes", "auth_types": ["userpass"], "endpoint": "https://127.0.0.1:1",
    });
    let cloud = json!({"name": name, "definition": definition});
    for created in [true, false] {
        assert_eq!(stage.succeed("AddCloud", cloud.clone()).await["add_cloud"]["created"], created);
    }
    stage
        .refusal(
            "AddCloud",
            merged(cloud, json!({"definition": {"endpoint": "https://127.0.0.1:2"}})),
        )
        .await
        .is(Code::AlreadyExists, "CLOUD_EXISTS")
        .mentions(&["endpoint"]);
    let listed = stage.call("ListClouds", json!({"page_size": 500})).await;
    assert!(listed["clouds"].as_array().unwrap().iter().any(|cloud| cloud["name"] == name));

    let key = json!({"cloud": name, "name": "my_key"});
    let attributes = json!({"username": "bob", "password": "hunter2", "Pasword": "hunter3"});
    let credential =
        merged(key.clone(), json!({"auth_type": "userpass", "attributes": attributes}));
    stage
        .refusal("AddCredential", merged(credential.clone(), json!({"auth_type": "oauth2"})))
        .await
        .is(Code::InvalidArgument, "INVALID_FIELD")
        .mentions(&["userpass"]);
    for created in [true, false] {
        let added = stage.succeed("AddCredential", credential.clone()).await;
        assert_eq!(added["add_credential"]["created"], created);
    }
    let read = stage.call("GetCredential", key.clone()).await["credential"].take();
    assert_eq!(read["attributes"], json!({"username": "bob"}));
    assert_eq!(read["redacted"], json!(["Pasword", "password"]));
    let got = stage.call("GetCloud", named.clone()).await;
    assert_eq!(got["cloud"]["definition"]["endpoint"], definition["endpoint"]);
    assert_eq!(got["credentials"], json!(["my_key"]));

    for existed in [true, false] {
        let revoked = stage.succeed("RemoveCredential", key.clone()).await;
        assert_eq!(revoked["remove_credential"]["existed"], existed);
    }
    stage.refusal("GetCredential", key).await.is(Code::NotFound, "CREDENTIAL_NOT_FOUND");

    stage.succeed("AddCredential", credential).await;
    for existed in [true, false] {
        let removed = stage.succeed("RemoveCloud", named.clone()).await;
        assert_eq!(removed["remove_cloud"]["existed"], existed);
    }
    stage.refusal("GetCloud", named).await.is(Code::NotFound, "CLOUD_NOT_FOUND");
}
