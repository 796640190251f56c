//! The rules that no real case shows.

use serde::Deserialize;
use serde_json::{Value, json};
use tonic::Code;

use super::{container, firewall, node, of, raw, request};
use crate::support::{Server, merged};

async fn objects(nodes: Value) -> Vec<Value> {
    let reply = Server::start(&[]).await.call("TranslateTopology", of("shop", nodes)).await;
    let text = reply["files"]["kubernetes.yaml"].as_str().unwrap();
    serde_yaml::Deserializer::from_str(text).map(|it| Value::deserialize(it).unwrap()).collect()
}

#[tokio::test]
async fn every_port_gets_a_service_in_its_workloads_namespace() {
    let ports =
        json!([{"port": 1}, {"port": 2, "nodePort": 30002}, {"port": 3, "nodePort": 30003}]);
    let inside = json!({"metadata": {"namespace": "front"}});
    let files = node("Container.Volume", json!({}), inside.clone());
    let all = objects(json!({"web": container(json!({"ports": ports}), inside), "x": files})).await;
    let summary = all.iter().map(|it| {
        let ports = it["spec"]["ports"].as_array().map_or(0, Vec::len);
        json!([it["kind"], it["metadata"]["namespace"], it["metadata"]["name"], ports])
    });
    let expected = json!([
        ["Deployment", "front", "web", 0],
        ["Service", "front", "web", 1],
        ["Service", "front", "web-nodeport", 2],
        ["PersistentVolume", null, "x", 0],
        ["PersistentVolumeClaim", "front", "x", 0],
    ]);
    assert_eq!(summary.collect::<Value>(), expected);
}

#[tokio::test]
async fn a_pod_has_its_name_its_containers_and_no_service_as_a_sidecar() {
    let properties = json!({
        "entrypoint": "sh -c 'echo hi'", "environment": {"DEBUG": true}, "stop_grace_period": "1m30s",
    });
    let requirements = json!([{"container": "setup"}, {"service": "x-db"}, {"volume": "prices"}]);
    let init = "tosca.nodes.MiCADO.Container.Application.Docker.Init";
    let config = json!({"data": {"a": "b"}, "path": "/etc/prices"});
    let all = objects(json!({
        "a-web": merged(container(properties, json!({"kind": "Pod"})), json!({"requirements": requirements})),
        "prices": node("Container.Config.ConfigMap", config, json!({})),
        "setup": {"type": init, "properties": {"image": "setup"}},
        "x-db": container(json!({}), json!({})),
    }))
    .await;
    assert_eq!(
        (&all[0]["apiVersion"], &all[0]["metadata"]["name"]),
        (&json!("v1"), &json!("a-web"))
    );
    let expected = json!({
        "containers": [{
            "name": "a-web", "image": "web:1", "command": ["sh", "-c", "echo hi"],
            "env": [{"name": "DEBUG", "value": "true"}],
            "volumeMounts": [{"name": "prices", "mountPath": "/etc/prices"}],
        }],
        "initContainers": [{"name": "setup", "image": "setup"}],
        "volumes": [{"name": "prices", "configMap": {"name": "prices"}}],
        "terminationGracePeriodSeconds": 90,
    });
    assert_eq!(all[0]["spec"], expected);
}

#[tokio::test]
async fn what_cannot_be_translated_is_reported_together() {
    let nodes = json!({
        "a": container(json!({"entrypoint": "echo 'hi"}), json!({})),
        "b": container(json!({"ports": [{"port": 80, "clusterIP": "127.0.0.1"}]}), json!({})),
        "c": node("Kubernetes", json!({}), json!({"kind": "ConfigMap"})),
        "d": raw("v1", "ConfigMap", json!({"metadata": {"namespace": "a/b"}})),
        "e": raw("v1", "ConfigMap", json!({})),
        "f": raw("v1", "ConfigMap", json!({"metadata": {"name": "e"}})),
    });
    let monitoring = json!({"metrics": {
        "type": "tosca.policies.Monitoring.MiCADO", "properties": {"enable_node_metrics": true},
    }});
    let keyless = merged(firewall(), json!({"firewall": {"properties": {"encryption_key": ""}}}));
    let shop = request("shop", json!({"node_templates": nodes, "policies": [monitoring, keyless]}));
    let refusal = Server::start(&[]).await.refusal("TranslateTopology", shop).await;
    refusal.is(Code::InvalidArgument, "INVALID_TEMPLATE").mentions(&[
        "entrypoint",
        "clusterIP",
        "apiVersion",
        "metadata.namespace",
        "same name",
        "nodex.yaml",
        "encryption_key",
    ]);
}
