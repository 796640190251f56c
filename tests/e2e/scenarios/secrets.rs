//! User secrets.

use serde_json::json;
use tonic::Code;

use super::Stage;

scenarios!(a_secret_is_created_updated_granted_and_removed);

async fn a_secret_is_created_updated_granted_and_removed(stage: &Stage) {
    let model = stage.model_with("applications: {db: {charm: ./probe, num_units: 1}}").await;
    let content = json!({"text": {"password": "first"}, "binary": {"tls-key": "AP8="}});
    let create = json!({"model": model, "name": "login", "description": "old", "content": content});
    let update =
        json!({"model": model, "secret": "login", "content": {"text": {"password": "second"}}});
    let grant = |names| json!({"model": model, "secret": "login", "applications": names});
    let (list, remove) = (json!({"model": model}), json!({"model": model, "secret": "login"}));

    if stage.major_version(&model).await == 2 {
        for (rpc, request) in [
            ("CreateSecret", create),
            ("UpdateSecret", update),
            ("GrantSecret", grant(vec!["db"])),
            ("ListSecrets", list),
            ("RemoveSecret", remove),
        ] {
            (stage.refusal(rpc, request).await)
                .is(Code::FailedPrecondition, "CONTROLLER_UNSUPPORTED")
                .mentions(&["Juju 2.9", "user secrets"]);
        }
        return;
    }

    let made = &stage.succeed("CreateSecret", create.clone()).await["create_secret"]["secret"];
    assert!(
        made["uri"].as_str().unwrap().starts_with("secret:") && made["revision"] == 1,
        "{made}"
    );
    stage.refusal("CreateSecret", create).await.is(Code::AlreadyExists, "SECRET_EXISTS");

    let updated = &stage.succeed("UpdateSecret", update).await["update_secret"]["secret"];
    assert_eq!((&updated["revision"], &updated["description"]), (&json!(2), &json!("old")));
    let describe = json!({"model": model, "secret": made["uri"], "description": "new"});
    let updated = &stage.succeed("UpdateSecret", describe).await["update_secret"]["secret"];
    assert_eq!((&updated["revision"], &updated["description"]), (&json!(2), &json!("new")));

    let refusal = stage.refusal("GrantSecret", grant(vec!["db", "web"])).await;
    refusal.is(Code::NotFound, "APPLICATION_NOT_FOUND");
    assert_eq!(stage.call("ListSecrets", list.clone()).await["secrets"], json!([updated]));
    let granted = &stage.succeed("GrantSecret", grant(vec!["db"])).await["grant_secret"]["secret"];
    assert_eq!(granted["applications"], json!(["db"]));

    assert_eq!(
        stage.succeed("RemoveSecret", remove.clone()).await["remove_secret"]["uri"],
        made["uri"]
    );
    assert_eq!(stage.call("ListSecrets", list).await["secrets"], json!([]));
    stage.refusal("RemoveSecret", remove).await.is(Code::NotFound, "SECRET_NOT_FOUND");
}
