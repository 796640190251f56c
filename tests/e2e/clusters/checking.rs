//! Finding clusters by name, and reporting what is in them.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Server, assert_mentions};

#[tokio::test]
async fn an_empty_name_means_the_only_cluster() {
    let (site, server) = (site!(), Server::start(&[]).await);
    let add = |name| site.request(json!({"name": name, "readiness_only": true}));
    server.refusal("GetCluster", json!({})).await.is(Code::NotFound, "CLUSTER_NOT_FOUND");
    server.succeed("AddCluster", add("a")).await;
    assert_eq!(server.call("GetCluster", json!({})).await["cluster"]["name"], "a");
    server.succeed("AddCluster", add("b")).await;
    server.refusal("CheckCluster", json!({})).await.mentions(&["name one of: a, b"]);
    server.refusal("RemoveCluster", json!({})).await.is(Code::InvalidArgument, "INVALID_FIELD");
}

#[tokio::test]
async fn the_default_cluster_is_listed_among_the_rest_and_cannot_be_changed() {
    let site = site!();
    let server = Server::start(&["--kubeconfig", site.kube.kubeconfig.to_str().unwrap()]).await;
    let add = |name| site.request(json!({"name": name, "readiness_only": true}));
    for name in ["z", "a", "e"] {
        server.succeed("AddCluster", add(name)).await;
    }
    let (mut names, mut token) = (Vec::new(), json!(""));
    while names.is_empty() || token != "" {
        let page = server.call("ListClusters", json!({"page_size": 1, "page_token": token})).await;
        names.push(page["clusters"][0]["name"].clone());
        token = page["next_page_token"].clone();
    }
    assert_eq!(names, ["a", "default", "e", "z"]);
    assert_eq!(server.call("CheckCluster", json!({})).await["cluster"]["name"], "default");
    server.refusal("AddCluster", add("default")).await.mentions(&["--kubeconfig"]);
    server.refusal("RemoveCluster", json!({"name": "default"})).await.mentions(&["--kubeconfig"]);
}

#[tokio::test]
async fn check_reports_the_distribution_its_storage_and_a_controller_by_its_uuid() {
    let site = site!();
    let kube = &site.kube;
    let server = Server::start(&["--kubeconfig", kube.kubeconfig.to_str().unwrap()]).await;
    let labelled = |key: &str, value: &str| json!({"metadata": {"labels": {key: value}}});
    kube.create("/api/v1/nodes", &site.name, labelled("microk8s.io/cluster", "true")).await;
    let class = json!({"provisioner": "microk8s.io/hostpath"});
    kube.create("/apis/storage.k8s.io/v1/storageclasses", &site.name, class).await;

    let (namespace, uuid) = (kube.namespace().await, uuid::Uuid::new_v4().to_string());
    let mut marks = labelled("model.juju.is/name", "controller");
    marks["metadata"]["annotations"] = json!({"controller.juju.is/id": uuid});
    kube.patch(&format!("/api/v1/namespaces/{namespace}"), marks).await;
    for application in ["controller", "modeloperator"] {
        let mut pod = labelled("app.kubernetes.io/name", application);
        pod["spec"] = json!({"containers": [{"name": "main", "image": "juju"}]});
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        let pod = kube.create(&pods, &format!("{application}-0"), pod).await;
        let ready = json!({"type": "Ready", "status": "True"});
        kube.set_status(&pod, json!({"phase": "Running", "conditions": [ready]})).await;
    }

    let check = server.call("CheckCluster", json!({"controller_uuid": uuid})).await;
    assert_eq!(check["version"], kube.get("/version").await["gitVersion"]);
    assert_eq!(check["distribution"], "DISTRIBUTION_MICROK8S");
    assert_eq!(check["preferred_storage_class"], site.name);
    let class =
        json!({"name": site.name, "provisioner": "microk8s.io/hostpath", "is_default": false});
    assert!(check["storage_classes"].as_array().unwrap().contains(&class), "{check}");
    let pod = json!({"name": "controller-0", "phase": "Running", "ready": true});
    assert_eq!(check["controller"], json!({"namespace": namespace, "pods": [pod]}));

    let other = server.call("CheckCluster", json!({"controller_uuid": site.name})).await;
    assert_eq!(other["controller"], Value::Null);
    let printed = server.cli_ok(&["cluster", "check", "--controller-uuid", &uuid]).await;
    assert_mentions(&printed, &["microk8s", &namespace, "controller-0 (Running, ready)"]);
}
