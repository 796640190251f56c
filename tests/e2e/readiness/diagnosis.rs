//! The evidence that a failed wait for objects brings. No pod runs here; see `scenarios::pods`.

use serde_json::{Value, json};
use tonic::Code;

use super::site::Site;
use crate::support::assert_mentions;

async fn findings(site: &Site, resource: &str) -> (Vec<Value>, Value) {
    let request =
        json!({"targets": [site.target(resource, json!({}))], "options": {"timeout": "3s"}});
    let ended = site.start("Wait", request).await.end().await;
    ended.failure(Code::DeadlineExceeded, "TIMEOUT");
    let diagnosis = &ended.outcome["error"]["diagnosis"];
    (diagnosis["findings"].as_array().unwrap().clone(), diagnosis["gaps"].clone())
}

fn names(findings: &[Value]) -> Vec<String> {
    let name =
        |it: &Value| format!("{} {}", it["kind"].as_str().unwrap(), it["name"].as_str().unwrap());
    findings.iter().map(|finding| name(&finding["object"])).collect()
}

#[tokio::test]
async fn a_timeout_names_the_dependency_its_pod_and_the_pods_warnings() {
    let Some(site) = Site::new().await else { return };
    let labels = json!({"app": "web"});
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let pod =
        json!({"containers": [{"name": "a", "image": "example.invalid/a"}], "volumes": [volume]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    site.make("apps/v1", "Deployment", "web", json!({"spec": spec})).await;
    let pod = site.make("v1", "Pod", "web-1", spec["template"].clone()).await;
    let pod = site.kube.get(&pod).await["metadata"].take();
    for (name, kind, uid) in [
        ("own", "Warning", &pod["uid"]),
        ("normal", "Normal", &pod["uid"]),
        ("former", "Warning", &json!("0")),
    ] {
        let involved =
            json!({"kind": "Pod", "name": pod["name"], "namespace": site.namespace, "uid": uid});
        let event = json!({"type": kind, "reason": "FailedMount", "message": name, "involvedObject": involved});
        site.make("v1", "Event", name, event).await;
    }
    let (apps, base) = (site.kustomization("apps").await, site.kustomization("base").await);
    // The two depend on each other.
    site.kube.patch(&apps, json!({"spec": {"dependsOn": [{"name": "base"}]}})).await;
    site.kube.patch(&base, json!({"spec": {"dependsOn": [{"name": "apps"}]}})).await;
    let entry = json!({"id": format!("{}_web_apps_Deployment", site.namespace), "v": "v1"});
    site.kube.set_status(&base, json!({"inventory": {"entries": [entry]}})).await;

    let (mut found, gaps) = findings(&site, "kustomization/apps").await;
    found.retain(|finding| finding["object"]["kind"] != "GitRepository");
    let chain = [
        "PersistentVolumeClaim data",
        "Pod web-1",
        "Deployment web",
        "Kustomization base",
        "Kustomization apps",
    ];
    assert_eq!((names(&found), gaps), (chain.map(str::to_owned).into(), json!([])));
    assert_eq!(found[0]["object"]["reason"], "NotFound");
    assert_eq!(found[1]["history"], json!([{"label": "FailedMount", "text": "own"}]));
}

#[tokio::test]
async fn a_tenants_diagnosis_stays_in_its_namespace() {
    let Some(mut site) = Site::new().await else { return };
    let tenant =
        json!({"name": "a", "role": "operator", "token": "a", "namespaces": [site.namespace]});
    let callers = json!([tenant, {"name": "all", "role": "operator", "token": "all"}]);
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, json!({"access": {"callers": callers}}).to_string()).unwrap();
    site.serve_with(&site.kube.kubeconfig_json(), &["--config", config.path().to_str().unwrap()])
        .await;
    let (apps, far) = (site.kustomization("apps").await, site.kube.namespace().await);
    site.kube
        .patch(&apps, json!({"spec": {"dependsOn": [{"name": "base", "namespace": far}]}}))
        .await;

    let target =
        json!({"kubernetes": {"resource": "kustomization/apps", "namespace": site.namespace}});
    for (token, reads_it) in [("Bearer all", true), ("Bearer a", false)] {
        let client = site.with_header("authorization", token);
        let request = json!({"targets": [target], "options": {"progress_timeout": "3s"}});
        let diagnosis =
            client.start("Wait", request).await.end().await.outcome["error"]["diagnosis"].take();
        let is_named = |field: &str, text: &str| diagnosis[field].to_string().contains(text);
        assert_eq!(
            (is_named("findings", &far), is_named("gaps", "outside namespace")),
            (reads_it, !reads_it),
            "{diagnosis}"
        );
    }
}

#[tokio::test]
async fn a_log_that_cannot_be_read_hides_nothing_and_a_viewer_reads_none() {
    let Some(mut site) = Site::new().await else { return };
    let callers =
        ["viewer", "operator"].map(|role| json!({"name": role, "role": role, "token": role}));
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, json!({"access": {"callers": callers}}).to_string()).unwrap();
    site.serve_with(&site.kube.kubeconfig_json(), &["--config", config.path().to_str().unwrap()])
        .await;
    let [viewer, operator] =
        ["Bearer viewer", "Bearer operator"].map(|it| site.with_header("authorization", it));

    let spec = json!({"nodeName": "absent", "restartPolicy": "Never", "containers": [{"name": "a", "image": "example.invalid/a"}]});
    let pod = site.make("v1", "Pod", "once", json!({"spec": spec})).await;
    let end = json!({"terminated": {"exitCode": 3, "reason": "Error", "message": "bad password hunter2"}});
    let container = json!({"name": "a", "image": "a", "imageID": "", "ready": false, "restartCount": 0, "state": end});
    site.kube.set_status(&pod, json!({"phase": "Failed", "containerStatuses": [container]})).await;

    let request = json!({"targets": [site.target("pod/once", json!({}))]});
    let ended = viewer.start("Wait", request).await.end().await;
    ended.failure(Code::FailedPrecondition, "OBJECT_FAILED").mentions(&["exited with code 3"]);
    let diagnosis = &ended.outcome["error"]["diagnosis"];
    assert_eq!(diagnosis["findings"][0]["crash"]["exit_code"], 3);
    assert_eq!(diagnosis["findings"][0]["log_withheld"], true);
    assert_mentions(&diagnosis["gaps"].to_string(), &["cannot read the log of pods/once"]);

    let id = json!({"id": ended.id});
    for (reader, may_read) in [(&viewer, false), (&operator, true)] {
        let watched = reader.watch(&ended.id, 0).await.end().await.outcome;
        let got = reader.call("GetOperation", id.clone()).await;
        for answer in [watched, got, reader.call("CancelOperation", id.clone()).await] {
            assert_eq!(answer.to_string().contains("hunter2"), may_read, "{answer}");
        }
        assert!(!reader.call("ListOperations", json!({})).await.to_string().contains("hunter2"));
    }

    let probe =
        site.target("pod/once", json!({"conditions": ["cel=spec.nodeName.startsWith('a')"]}));
    viewer
        .refusal("Check", json!({"targets": [probe]}))
        .await
        .is(Code::PermissionDenied, "ROLE_TOO_LOW");
}
