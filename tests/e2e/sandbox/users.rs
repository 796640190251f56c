//! Users who are no admin, and logins by cookie.

use serde_json::{Value, json};

use super::raw::{ALL_SERIES, Target, pack, start, text};

#[tokio::test]
async fn a_user_sees_only_their_own_models_and_clouds_and_4_0_lists_no_cloud() {
    for series in ALL_SERIES {
        let (sandbox, _, admins) = start(series).await;
        let bob =
            json!({"command": "add-user", "name": "bob", "password": "pw", "clouds": ["sandbox"]});
        sandbox.control(bob).await;
        sandbox.control(json!({"command": "log-in", "user": "bob"})).await;
        let target = Target::of(sandbox.juju_data());
        let (mut controller, own) = target.with_model().await;
        assert_eq!(controller.login["user-info"]["controller-access"], "login");
        let listed = controller.ok("ModelManager.ListModels", json!({"tag": "user-bob"})).await;
        assert_eq!(listed["user-models"].as_array().unwrap().len(), 1);
        assert_eq!(listed["user-models"][0]["model"]["uuid"], own.model_uuid());

        let mut other = target.open(&format!("/model/{}/api", admins.model_uuid())).await;
        let refusals = [
            other.call("Admin.Login", target.credentials()).await,
            controller
                .try_new_model(json!({"name": "pods", "cloud-tag": "cloud-sandbox-k8s"}))
                .await,
            controller.call("Controller.AllModels", json!({})).await,
        ];
        assert!(
            refusals.iter().all(|it| it["error-code"] == "unauthorized access"),
            "{refusals:?}"
        );

        let clouds = controller.call("Cloud.Clouds", json!({})).await;
        match series {
            "4.0" => assert!(text(&clouds["error"]).starts_with("access not found")),
            _ => assert_eq!(clouds["response"]["clouds"].as_object().unwrap().len(), 1),
        }
        assert_eq!(clouds["error-code"], Value::Null);
    }
}

#[tokio::test]
async fn a_cookie_serves_for_logins_uploads_and_the_log_until_it_expires() {
    for series in ALL_SERIES {
        let (sandbox, _, _) = start(series).await;
        sandbox.control(json!({"command": "log-in", "user": "admin", "cookie": true})).await;
        let target = Target::of(sandbox.juju_data());
        assert_eq!(target.password, "");
        let model = target.log_in("/api").await.new_model(json!({"name": "other"})).await;
        model.add_charm("probe").await;
        let log = format!("/model/{}/log", model.model_uuid());
        assert_eq!(target.open(&log).await.receive().await, Some(json!({})));

        sandbox.control(json!({"command": "expire-cookies"})).await;
        let mut socket = target.open("/api").await;
        let reply = socket.ok("Admin.Login", target.credentials()).await;
        assert!(reply["discharge-required"].is_object() && reply["facades"].is_null(), "{reply}");
        assert_eq!(model.upload_resource("a/b", "", "c").await.status(), 401);
    }
}

#[tokio::test]
async fn an_older_3_x_takes_charms_by_post_alone() {
    let (sandbox, _, model) = start("3.6").await;
    sandbox.control(json!({"command": "hide-charm-put"})).await;
    let zip = pack("probe");
    assert_eq!(
        model.target.upload("PUT", &model.put_path("probe", &zip), &zip).await.status(),
        404
    );
    let path = format!("/model/{}/charms", model.model_uuid());
    assert_eq!(model.target.upload("POST", &path, &zip).await.status(), 200);
}
