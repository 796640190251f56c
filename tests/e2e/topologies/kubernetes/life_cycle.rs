//! Deploying, updating and undeploying, beside what belongs to others.

use serde_json::{Value, json};

use super::{Site, container, firewall, node, of, raw, request};
use crate::support::merged;

/// Reports a Deployment as rolled out, as its controller would.
async fn roll_out(site: &Site, path: &str) {
    let generation = site.kube.get(path).await["metadata"]["generation"].take();
    let status = json!({
        "observedGeneration": generation,
        "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
        "conditions": [
            {"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ],
    });
    site.kube.set_status(path, status).await;
}

#[tokio::test]
async fn an_application_comes_and_goes_and_leaves_all_else_alone() {
    let Some(site) = Site::new(|_| json!({})).await else { return };
    let Site { server, kube, namespace, .. } = &site;
    let labelled = json!({"metadata": {"labels": {
        "micado.eu/node_type": "worker",
        "app.kubernetes.io/instance": "shop",
        "charmline/topology": "shop",
    }}});
    let machine = kube.create("/api/v1/nodes", namespace, labelled).await;
    let status = json!({
        "conditions": [{"type": "Ready", "status": "True"}],
        "addresses": [{"type": "InternalIP", "address": "127.0.0.2"}],
    });
    kube.set_status(&machine, status).await;
    let blog = container(json!({"ports": [{"port": 80}]}), json!({}));
    site.apply("DeployTopology", "blog", json!({"blog": blog})).await;
    let bystanders = async || {
        let (workload, service) = (site.path("deployments/blog"), site.path("services/blog"));
        [kube.get(&machine).await, kube.get(&workload).await, kube.get(&service).await]
    };
    let untouched = bystanders().await;

    let shop = |image: &str, more: Value| {
        let ports = json!([{"port": 80, "type": "NodePort"}]);
        let web = container(json!({"image": image, "ports": ports}), json!({}));
        let outputs = json!({"ports": {"value": {"get_attribute": ["web", "port"]}}});
        let nodes = merged(json!({"web": web}), more);
        request("shop", json!({"node_templates": nodes, "outputs": outputs}))
    };
    let config = node("Container.Config.ConfigMap", json!({"data": {"a": "b"}}), json!({}));
    let (web, service) = (site.path("deployments/web"), site.path("services/web"));
    let mut deploying =
        server.start("DeployTopology", shop("web:1", json!({"prices": config}))).await;
    deploying.until("VERDICT_PROGRESSING").await;
    roll_out(&site, &web).await;
    deploying.end().await.success();
    let outputs =
        server.call("GetTopology", json!({"name": "shop"})).await["topology"]["outputs"].take();
    let node_port = kube.get(&service).await["spec"]["ports"][0]["nodePort"].as_f64().unwrap();
    assert_eq!(outputs["ports"][0]["nodePort"].as_f64(), Some(node_port));
    assert!(site.has(&site.path("configmaps/prices")).await);

    let pod = kube.get(&web).await["spec"]["template"].take();
    let pod = merged(pod, json!({"spec": {"nodeName": namespace}}));
    kube.create(&site.path("pods"), "web-1", pod).await;
    let report = server.call("QueryTopology", json!({"name": "shop"})).await;
    let expected = json!([{
        "id": namespace, "node": "worker", "adaptor": "kubernetes", "raw_state": "Ready",
        "addresses": ["127.0.0.2"],
    }]);
    assert_eq!(report["nodes"], expected);
    let services = report["services"].as_array().unwrap();
    assert_eq!(services.iter().map(|it| it["name"].clone()).collect::<Value>(), json!(["web"]));
    assert_eq!(server.call("QueryTopology", json!({"name": "blog"})).await["nodes"], json!([]));

    // As an autoscaler would.
    kube.patch(&web, json!({"spec": {"replicas": 3}})).await;
    server
        .succeed("UpdateTopology", merged(shop("web:2", json!({})), json!({"skip_wait": true})))
        .await;
    let spec = kube.get(&web).await["spec"].take();
    assert_eq!(spec["template"]["spec"]["containers"][0]["image"], "web:2");
    assert_eq!(spec["replicas"], 3);
    assert!(!site.has(&site.path("configmaps/prices")).await);

    server.succeed("UndeployTopology", json!({"name": "shop"})).await;
    assert!(!site.has(&web).await && !site.has(&service).await);
    assert_eq!(bystanders().await, untouched);
    kube.delete(&machine).await;
}

#[tokio::test]
async fn a_namesake_that_took_an_objects_place_is_not_deleted() {
    let Some(site) = Site::new(|_| json!({})).await else { return };
    let nodes = json!({"prices": raw("v1", "ConfigMap", json!({}))});
    site.server.succeed("DeployTopology", of("shop", nodes)).await;
    site.kube.delete(&site.path("configmaps/prices")).await;
    let namesake = site.kube.create(&site.path("configmaps"), "prices", json!({})).await;
    site.server.succeed("UndeployTopology", json!({"name": "shop"})).await;
    assert!(site.has(&namesake).await);
}

#[tokio::test]
async fn objects_may_need_a_namespace_a_kind_or_an_account_from_the_same_template() {
    let settings = |namespace: &str| {
        let namespaces = [format!("{namespace}-own")];
        json!({"allow_cluster_scoped": true, "allow_privileged": true, "namespaces": namespaces})
    };
    let Some(site) = Site::new(settings).await else { return };
    let (own, group) = (format!("{}-own", site.namespace), format!("{}.test", site.namespace));
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let definition = json!({"metadata": {"name": format!("widgets.{group}")}, "spec": {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    }});
    let inside = json!({"metadata": {"namespace": own}});
    let nodes = json!({
        "a-web": container(json!({"ports": [{"port": 80}]}), inside.clone()),
        "b-widget": raw(&format!("{group}/v1"), "Widget", inside.clone()),
        "c-pod": container(json!({}), json!({"kind": "Pod", "spec": {"serviceAccountName": "robot"}})),
        "definition": raw("apiextensions.k8s.io/v1", "CustomResourceDefinition", definition),
        "robot": raw("v1", "ServiceAccount", json!({})),
        "space": raw("v1", "Namespace", json!({"metadata": {"name": own}})),
    });
    let misspelt = json!({"a-web": container(json!({}), json!({"spec": {"replicass": 2}}))});
    let refusal = site.refusal(merged(nodes.clone(), misspelt)).await;
    refusal.is(tonic::Code::InvalidArgument, "INVALID_TEMPLATE").mentions(&["replicass"]);

    site.apply("DeployTopology", "shop", nodes).await;
    assert!(site.has(&format!("/apis/{group}/v1/namespaces/{own}/widgets/b-widget")).await);
    assert!(site.has(&format!("/api/v1/namespaces/{own}/services/a-web")).await);
    assert!(site.has(&site.path("pods/c-pod")).await);

    let lodger = site.refusal(json!({"prices": raw("v1", "ConfigMap", inside)})).await;
    lodger.is(tonic::Code::FailedPrecondition, "TOPOLOGY_CONFLICT").mentions(&[&own, "shop"]);
    site.server.succeed("UndeployTopology", json!({"name": "shop", "skip_wait": true})).await;
    assert!(!site.has(&site.path("serviceaccounts/robot")).await);
}

#[tokio::test]
async fn the_api_server_accepts_a_firewall_and_a_volume() {
    let settings = json!({
        "allow_cluster_scoped": true, "allow_privileged": true, "namespaces": ["micado-worker"],
    });
    let Some(site) = Site::new(|_| settings).await else { return };
    let nfs = json!({"spec": {"nfs": {"server": "127.0.0.1", "path": "/"}}});
    let nodes = json!({
        "micado-worker": raw("v1", "Namespace", json!({})),
        "topology-files": node("Container.Volume", json!({"size": "2Gi"}), nfs),
    });
    let shop = request("shop", json!({"node_templates": nodes, "policies": [firewall()]}));
    site.server.succeed("DeployTopology", merged(shop, json!({"skip_wait": true}))).await;
    let ingress = "/apis/networking.k8s.io/v1/namespaces/micado-worker/ingresses/zorp-ingress";
    let ingress = site.kube.get(ingress).await.to_string();
    assert!(ingress.contains("zorp-tls-1") && !ingress.contains("the key"), "{ingress}");
    assert!(site.has("/api/v1/namespaces/micado-worker/secrets/zorp-tls-1").await);
    let claim = site.kube.get(&site.path("persistentvolumeclaims/topology-files")).await;
    assert_eq!(claim["spec"]["resources"]["requests"]["storage"], "2Gi");

    site.server.succeed("UndeployTopology", json!({"name": "shop", "skip_wait": true})).await;
    assert!(!site.has("/apis/rbac.authorization.k8s.io/v1/clusterroles/zorp-ingress").await);
}
