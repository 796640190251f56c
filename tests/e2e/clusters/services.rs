//! An instance's Kubernetes Services.

use serde_json::json;
use tonic::Code;

use super::BUNDLE;
use crate::support::{Rig, assert_mentions};

#[tokio::test]
async fn an_instances_services_come_with_their_addresses_and_ports() {
    let (site, rig) = (site!(), Rig::new("3.6").await);
    site.add_to(&rig).await;
    let name = site.kube.namespace().await;
    for model in [&name, "elsewhere"] {
        rig.install(model, BUNDLE, json!({"cluster": site.name})).await.end().await.success();
    }
    let collection = format!("/api/v1/namespaces/{name}/services");
    let ports = json!([{"name": "http", "port": 80, "targetPort": "web"}]);
    let front = site
        .kube
        .create(&collection, "front", json!({"spec": {"type": "LoadBalancer", "ports": ports}}))
        .await;
    site.kube.set_status(&front, json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}})).await;
    site.kube.create(&collection, "peers", json!({"spec": {"clusterIP": "None"}})).await;

    let services = rig.call("ListInstanceServices", json!({"name": name})).await["services"].take();
    let spec = site.kube.get(&front).await["spec"].take();
    let expected = json!({
        "name": "front", "namespace": name, "type": "LoadBalancer",
        "cluster_ip": spec["clusterIP"], "external_addresses": ["192.0.2.7"],
        "ports": [{"name": "http", "protocol": "TCP", "port": 80, "target_port": "web", "node_port": spec["ports"][0]["nodePort"]}],
    });
    assert_eq!((&services[0], &services[1]["cluster_ip"]), (&expected, &json!("")));
    let direct =
        rig.call("ListClusterServices", json!({"cluster": site.name, "namespace": name})).await;
    assert_eq!(direct["services"], services);
    assert_mentions(&rig.cli_ok(&["services", &name]).await, &["front", "192.0.2.7", "80:"]);
    let absent = rig.refusal("ListInstanceServices", json!({"name": "elsewhere"})).await;
    absent.is(Code::NotFound, "NAMESPACE_NOT_FOUND");

    // The server has two clusters now, and so no default one.
    rig.succeed("AddCluster", json!({"name": "other", "kubeconfig": site.kube.kubeconfig_json().to_string(), "readiness_only": true})).await;
    rig.succeed("Uninstall", json!({"name": name, "destroy_model": false})).await;
    rig.succeed("Adopt", json!({"name": "adopted", "model": name})).await;
    assert_eq!(
        rig.call("ListInstanceServices", json!({"name": "adopted"})).await["services"],
        services
    );
}
