use serde_json::json;
use tonic::Code;

use super::{Site, server_with, workers};

#[tokio::test]
async fn a_template_cannot_run_commands_or_steer_credentials() {
    let site = Site::new(json!({})).await;
    let invalid = (Code::InvalidArgument, "INVALID_TEMPLATE");
    let not_allowed = (Code::FailedPrecondition, "TEMPLATE_NOT_ALLOWED");
    for (inputs, (code, reason), cause) in [
        (json!({"provisioner": {"local-exec": {"command": "true"}}}), invalid, "`provisioner`"),
        (json!({"connection": {"host": "127.0.0.1"}}), invalid, "`connection`"),
        (json!({"provider": "aws.other"}), invalid, "`provider`"),
        (json!({"region_name": "127.0.0.1:1/"}), invalid, "region must be"),
        (json!({"endpoint": "http://127.0.0.1:2"}), not_allowed, "clouds.ec2.endpoints"),
        (json!({"endpoint_cloud": "http://127.0.0.1:1@127.0.0.1:2"}), not_allowed, "ec2.endpoints"),
        (json!({"iam_instance_profile": "admin"}), not_allowed, "ec2.allow_instance_roles"),
    ] {
        let refusal = site.refusal("DeployTopology", workers("shop", 1, inputs)).await;
        refusal.is(code, reason).mentions(&[cause]);
    }
    assert!(site.calls().is_empty());
}

#[tokio::test]
async fn what_the_operator_has_not_set_up_is_refused_by_the_settings_name() {
    let request = workers("shop", 1, json!({}));
    let (bare, _config) = server_with(json!({}), &[]).await;
    let refusal = bare.refusal("DeployTopology", request.clone()).await;
    refusal
        .is(Code::FailedPrecondition, "ADAPTOR_NOT_CONFIGURED")
        .mentions(&["adaptors.terraform"]);

    let settings = json!({"adaptors": {"terraform": {"folder": bare.state_dir().join("work")}}});
    let (cloudless, _config) = server_with(settings, &[]).await;
    let refusal = cloudless.refusal("DeployTopology", request.clone()).await;
    refusal.is(Code::FailedPrecondition, "TEMPLATE_NOT_ALLOWED").mentions(&["clouds.ec2"]);

    let keyless = Site::new(json!({"credentials": null})).await;
    let refusal = keyless.refusal("DeployTopology", request).await;
    refusal.is(Code::FailedPrecondition, "ADAPTOR_NOT_CONFIGURED").mentions(&[".credentials"]);
}
