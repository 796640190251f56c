//! What is refused before any change.

use serde_json::json;
use tonic::Code;

use super::{Site, container, of, raw};

const NOT_ALLOWED: &str = "TEMPLATE_NOT_ALLOWED";

#[tokio::test]
async fn what_reaches_beyond_the_application_needs_the_operators_setting() {
    let Some(site) = Site::new(|_| json!({})).await else { return };
    let with = |properties| container(properties, json!({}));
    let pod = |spec| container(json!({}), json!({"spec": {"template": {"spec": spec}}}));
    let job = json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": {
        "initContainers": [{"name": "a", "securityContext": {"privileged": true}}],
    }}}}}});
    let privileged = [
        (with(json!({"privileged": true})), "a privileged container"),
        (with(json!({"pid": "host"})), "hostPID"),
        (with(json!({"ports": [{"containerPort": 80, "hostPort": 80}]})), "hostPort"),
        (
            with(json!({"securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}})),
            "capabilities",
        ),
        (pod(json!({"hostNetwork": true})), "hostNetwork"),
        (pod(json!({"hostIPC": true})), "hostIPC"),
        (pod(json!({"volumes": [{"name": "a", "hostPath": {"path": "/srv"}}]})), "hostPath"),
        (pod(json!({"serviceAccountName": "robot"})), "another service account"),
        (raw("batch/v1", "CronJob", job), "a privileged container"),
        (raw("rbac.authorization.k8s.io/v1", "RoleBinding", json!({})), "RBAC"),
        (raw("v1", "Secret", json!({"type": "kubernetes.io/service-account-token"})), "token"),
    ];
    let elsewhere = |name: &str| container(json!({}), json!({"metadata": {"namespace": name}}));
    let others = [
        (raw("scheduling.k8s.io/v1", "PriorityClass", json!({"value": 1})), "allow_cluster_scoped"),
        (elsewhere("theirs"), "kubernetes.namespaces"),
        (elsewhere("default"), "kubernetes.namespaces"),
    ];
    for (node, cause) in privileged {
        let refusal = site.refusal(json!({"it": node})).await;
        refusal.is(Code::FailedPrecondition, NOT_ALLOWED).mentions(&[cause, "allow_privileged"]);
    }
    for (node, setting) in others {
        let refusal = site.refusal(json!({"it": node})).await;
        refusal.is(Code::FailedPrecondition, NOT_ALLOWED).mentions(&[setting]);
    }
    assert_eq!(site.kube.get(&site.path("deployments")).await["items"], json!([]));
}

#[tokio::test]
async fn no_setting_allows_a_node() {
    let settings = json!({"allow_cluster_scoped": true, "allow_privileged": true});
    let Some(site) = Site::new(|_| settings).await else { return };
    let refusal = site.refusal(json!({"it": raw("v1", "Node", json!({}))})).await;
    refusal.is(Code::FailedPrecondition, NOT_ALLOWED).mentions(&["Node"]);
    let by_plural = site.refusal(json!({"it": raw("v1", "nodes", json!({}))})).await;
    by_plural.is(Code::InvalidArgument, "INVALID_TEMPLATE").mentions(&["does not serve"]);
}

#[tokio::test]
async fn all_that_the_api_server_rejects_is_reported_but_for_unchecked_kinds() {
    let Some(site) = Site::new(|_| json!({"unchecked_kinds": ["Certificate"]})).await else {
        return;
    };
    let certificate = raw("absent.test/v1", "Certificate", json!({}));
    let nodes = json!({
        "fine": raw("v1", "ConfigMap", json!({})),
        "misspelt": container(json!({}), json!({"spec": {"replicass": 2}})),
        "negative": container(json!({}), json!({"spec": {"replicas": -1}})),
        "quantity": container(json!({"resources": {"limits": {"cpu": "lots"}}}), json!({})),
        "retired": raw("networking.k8s.io/v1beta1", "Ingress", json!({})),
        "unchecked": certificate,
    });
    let refusal = site.refusal(nodes).await;
    refusal.is(Code::InvalidArgument, "INVALID_TEMPLATE");
    refusal.mentions(&["replicass", "Deployment negative", "Deployment quantity", "v1beta1"]);
    assert!(!refusal.message.contains("Certificate"), "{}", refusal.message);
    assert!(!site.has(&site.path("configmaps/fine")).await);
    let verdict = site.server.call("ValidateTopology", of("app", json!({"it": certificate}))).await;
    assert_eq!(verdict["valid"], true, "{verdict}");
}

#[tokio::test]
async fn an_object_of_anothers_is_not_taken_over() {
    let Some(site) = Site::new(|_| json!({})).await else { return };
    let config = raw("v1", "ConfigMap", json!({}));
    site.kube.create(&site.path("configmaps"), "by-hand", json!({})).await;
    site.apply("DeployTopology", "shop", json!({"prices": config})).await;
    for (name, whose) in [("by-hand", "not this topology's"), ("prices", "topology shop")] {
        let refusal = site.refusal(json!({name: config})).await;
        refusal.is(Code::FailedPrecondition, "TOPOLOGY_CONFLICT").mentions(&[name, whose]);
    }
}
