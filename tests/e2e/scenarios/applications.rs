//! `ApplicationService`.

use serde_json::{Value, json};
use tonic::Code;

use super::Stage;
use crate::support::{charm_folder, eventually, merged, zip_of_folder};

scenarios!(
    an_application_is_deployed_operated_and_destroyed,
    a_charmhub_charm_is_deployed_and_refreshed,
    a_local_charm_gets_its_resources,
    a_charm_reports_metrics_on_juju_2,
    a_failed_hook_is_retried_or_skipped,
);

const NEIGHBOUR: &str = "applications: {db: {charm: ./probe, num_units: 1}}";

/// Requests about one application.
struct Application<'a> {
    stage: &'a Stage,
    address: Value,
}

impl<'a> Application<'a> {
    fn new(stage: &'a Stage, model: &str, name: &str) -> Self {
        Self { stage, address: json!({"model": model, "application": name}) }
    }

    fn request(&self, fields: Value) -> Value {
        merged(self.address.clone(), fields)
    }

    async fn change(&self, rpc: &str, fields: Value) -> Value {
        let request = merged(self.request(json!({"wait": {"settle": "0s"}})), fields);
        self.stage.succeed(rpc, request).await
    }

    async fn read(&self, rpc: &str) -> Value {
        self.stage.call(rpc, self.address.clone()).await
    }

    async fn status(&self) -> Value {
        let status =
            self.stage.call("GetInstanceStatus", json!({"name": self.address["model"]})).await;
        let mut applications = status["model"]["applications"].as_array().unwrap().iter();
        applications
            .find(|it| it["name"] == self.address["application"])
            .cloned()
            .unwrap_or_default()
    }
}

fn local(charm: &str) -> Value {
    json!({"archive": zip_of_folder(&charm_folder(charm))})
}

async fn an_application_is_deployed_operated_and_destroyed(stage: &Stage) {
    let model = stage.model_with(NEIGHBOUR).await;
    let web = Application::new(stage, &model, "web");
    let wanted = json!({
        "source": local("probe"), "units": 2, "placement": ["0"], "constraints": "mem=1G",
        "config": {"failures": "7"}, "trust": true,
    });
    let deployed = web.change("DeployApplication", wanted.clone()).await;
    let [first, second] = stage.units(&model, "web").await;
    assert_eq!(deployed["deploy_application"]["units"], json!([first, second]));
    let units = &web.status().await["units"];
    assert_eq!([&units[0]["machine"], &units[1]["machine"]], ["0", "1"]);
    stage
        .refusal("DeployApplication", web.request(wanted))
        .await
        .is(Code::AlreadyExists, "APPLICATION_EXISTS");
    assert!(web.read("GetApplicationLeader").await["unit"].as_str().unwrap().starts_with("web/"));

    let config = web.read("GetApplicationConfig").await;
    assert_eq!(
        (config["config"]["failures"].as_f64(), &config["trust"]),
        (Some(7.0), &json!(true))
    );
    let change = json!({"config": {"fail-in": "none"}, "reset_keys": ["failures"], "trust": false});
    web.change("SetApplicationConfig", change).await;
    let config = web.read("GetApplicationConfig").await;
    assert_eq!((&config["config"]["fail-in"], &config["trust"]), (&json!("none"), &json!(false)));
    assert_eq!(config["options"]["failures"]["source"], "default");

    let added = web.change("AddUnits", json!({"placement": ["0"]})).await;
    let [_, _, third] = stage.units(&model, "web").await;
    assert_eq!(added["add_units"]["added"], json!([third]));
    assert_eq!(web.status().await["units"][2]["machine"], "0");
    let removed = web.change("RemoveUnits", json!({"units": [second]})).await;
    assert_eq!(removed["remove_units"]["units"], json!([first, third]));
    let scaled = web.change("ScaleApplication", json!({"count": 1})).await;
    assert_eq!(scaled["scale_application"]["removed"], json!([third]));

    let exposure = json!({"endpoints": ["out"], "cidrs": ["10.0.0.0/24"]});
    stage.succeed("ExposeApplication", web.request(exposure)).await;
    let unexpose = web.request(json!({"endpoints": ["out"]}));
    stage.succeed("UnexposeApplication", unexpose.clone()).await;
    stage.refusal("UnexposeApplication", unexpose).await.mentions(&["not exposed"]);

    assert_eq!(
        web.change("DestroyApplication", json!({})).await["destroy_application"]["gone"],
        true
    );
    assert_eq!(web.status().await, Value::Null);
}

async fn a_charmhub_charm_is_deployed_and_refreshed(stage: &Stage) {
    let model = stage.model_with(NEIGHBOUR).await;
    let host = Application::new(stage, &model, "host");
    let source = json!({"charmhub": {"name": "ubuntu", "channel": "14/stable"}});
    let deployed =
        host.change("DeployApplication", json!({"source": source, "base": "ubuntu@22.04"})).await;
    let first = &deployed["deploy_application"]["charm"];
    assert_eq!(first["base"], "ubuntu@22.04");

    let refreshed =
        &host.change("RefreshApplication", json!({"channel": "edge"})).await["refresh_application"];
    assert_eq!(refreshed["charm"]["channel"], "14/edge");
    assert_eq!(refreshed["previous_url"], first["url"]);

    let back = host.change("RefreshApplication", json!({"revision": first["revision"]})).await;
    assert_eq!(back["refresh_application"]["charm"]["url"], first["url"]);
}

async fn a_local_charm_gets_its_resources(stage: &Stage) {
    let model = stage.model_with(NEIGHBOUR).await;
    let shelf = Application::new(stage, &model, "shelf");
    let motto = |base64: &str| json!({"motto": {"file": {"data": base64}}});
    let message = async || shelf.status().await["units"][0]["workload"]["message"].clone();

    let storage = json!({"data": {"pool": "rootfs", "size_mib": 64}});
    let wanted =
        json!({"source": local("stocked"), "resources": motto("b25l"), "storage": storage});
    let deployed = shelf.change("DeployApplication", wanted).await;
    assert_eq!(message().await, "one");

    let refreshed = shelf
        .change(
            "RefreshApplication",
            json!({
                "source": local("stocked"), "resources": motto("dHdv"),
            }),
        )
        .await;
    assert_eq!(
        refreshed["refresh_application"]["previous_url"],
        deployed["deploy_application"]["charm"]["url"]
    );
    assert_eq!(message().await, "two");
    shelf.change("RefreshApplication", json!({"resources": motto("c2l4")})).await;
    assert_eq!(message().await, "six");
}

/// A real unit sends its metrics every five minutes.
async fn a_charm_reports_metrics_on_juju_2(stage: &Stage) {
    let model = stage.model_name("metrics");
    stage.succeed("CreateModel", json!({"model": model})).await;
    let shelf = Application::new(stage, &model, "shelf");
    let resources = json!({"motto": {"file": {"data": "b25l"}}});
    shelf
        .change("DeployApplication", json!({"source": local("stocked"), "resources": resources}))
        .await;

    if stage.major_version(&model).await == 2 {
        let metrics = async || shelf.read("ListApplicationMetrics").await["metrics"].clone();
        eventually("a metric", async || metrics().await[0]["key"] == "users").await;
        assert_eq!(metrics().await[0]["value"], "3");
    } else {
        stage
            .refusal("ListApplicationMetrics", shelf.request(json!({})))
            .await
            .is(Code::FailedPrecondition, "CONTROLLER_UNSUPPORTED")
            .mentions(&["Juju ", "charm metrics"]);
    }
}

async fn a_failed_hook_is_retried_or_skipped(stage: &Stage) {
    let model = stage.model_with(NEIGHBOUR).await;
    let db = Application::new(stage, &model, "db");
    let [unit] = stage.units(&model, "db").await;
    let fail = async |config: Value| {
        let request =
            db.request(json!({"config": config, "wait": {"error_grace": "0s", "settle": "60s"}}));
        let ended = stage.start("SetApplicationConfig", request).await.end().await;
        ended
            .failure(Code::FailedPrecondition, "WORKLOAD_FAILED")
            .mentions(&[&unit, "config-changed"]);
    };

    fail(json!({"fail-in": "config-changed", "failures": 1})).await;
    assert_eq!(db.change("ResolveUnits", json!({})).await["resolve_units"]["units"], json!([unit]));
    fail(json!({"failures": 999})).await;
    db.change("ResolveUnits", json!({"units": [unit], "skip_hook": true})).await;
    assert_eq!(db.status().await["units"][0]["workload"]["raw_state"], "active");
}
