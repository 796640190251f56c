//! Two tenants on one controller and one cluster. All that the owner has is named `theirs…`.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tonic::Code;

use super::{Files, Guarded, caller, install};
use crate::support::kube::{ControlPlane, Kube};
use crate::support::{Gate, Grpc, Rig, in_time, merged, probe_bundle, request_fields, rpcs};
use crate::topologies;

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBmaT64bwWFX9gl9ihkjkWpuURgcD42HDOtEO5FUkdpJ";

/// What a request may be aimed at.
struct Things {
    /// Of a model, an instance, a namespace and a topology alike.
    name: &'static str,
    operation: String,
    artifact: String,
}

async fn serve(kube: &Kube) -> Guarded {
    let tenant = |name: &str, role| {
        let own = [format!("{}*", name.trim_end_matches("-viewer"))];
        caller(name, role, json!({"models": own, "namespaces": own}))
    };
    let callers = [
        tenant("mine", "operator"),
        tenant("mine-viewer", "viewer"),
        tenant("theirs", "operator"),
        caller("admin", "admin", json!({})),
    ];
    let kubernetes =
        json!({"namespaces": ["mine", "theirs", "absent"], "allow_cluster_scoped": true});
    let config = json!({"access": {"callers": callers}, "topologies": {"adaptors": {"kubernetes": kubernetes}}});
    let files = Files::new();
    let config = files.write("config.yaml", config.to_string());
    let flags =
        ["--config", &config, "--sandbox", "--kubeconfig", kube.kubeconfig.to_str().unwrap()];
    for name in ["mine", "theirs"] {
        let namespace = json!({"metadata": {"name": name}});
        // The other test of this file may have made it.
        kube.request("POST", "/api/v1/namespaces", &namespace).await.ok();
    }
    Guarded { server: crate::support::Server::start(&flags).await, files }
}

fn template(namespace: &str, kind: &str, name: &str) -> Value {
    let inputs = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}});
    let node = json!({"type": "tosca.nodes.MiCADO.Kubernetes", "interfaces": {"Kubernetes": {"create": {"inputs": inputs}}}});
    topologies::request("", json!({"node_templates": {"it": node}}))["template"].take()
}

/// A request that is well formed, and is for the caller's own things.
fn own_request(rpc: &str) -> Value {
    let usual = json!({
        "model": "mine", "name": "mine", "models": ["mine"], "namespace": "mine", "application": "db",
        "applications": ["db"], "unit": "db/0", "target": "db/0", "path": "/tmp/x", "action": "run",
        "source": {"charmhub": {"name": "app"}}, "template": template("mine", "ConfigMap", "it"),
        "config": {"a": "b"}, "keys": [KEY], "secret": "login", "content": {"text": {"word": "x"}},
        "machines": ["0"], "store": "data", "provider": "lxd", "space": "alpha", "subnets": ["10.0.0.0/8"],
        "url": "mine.db", "bindings": {"": "alpha"},
    });
    let fields = request_fields(rpc);
    let usual =
        usual.as_object().unwrap().clone().into_iter().filter(|(key, _)| fields.contains(key));
    let particular = match rpc {
        "Exec" => json!({"targets": ["db/0"], "arguments": ["true"]}),
        "Check" | "Wait" => json!({"targets": [{"juju": {"model": "mine", "whole_model": true}}]}),
        "WaitForCluster" => json!({"cloud": "aws"}),
        "AddRelation" | "RemoveRelation" => json!({"endpoints": ["db", "web"]}),
        "CreateOffer" => json!({"endpoints": ["out"]}),
        "RemoveUnits" => json!({"units": ["db/0"]}),
        "ScaleApplication" => json!({"count": 1}),
        "RemoveSecretRevision" => json!({"revision": 1}),
        "AttachResources" => json!({"resources": {"notes": {"file": {"data": "eA=="}}}}),
        "AttachStorage" | "DetachStorage" => json!({"storage": "data/0"}),
        "RemoveStorage" => json!({"storage": "data/0", "destroy_storage": true}),
        "RefreshApplication" => json!({"source": null, "config": null}),
        "Install" => json!({"name": "mine-new", "model": "mine-new", "namespace": ""}),
        "DeployApplication" => json!({"application": "new"}),
        "DeployTopology" => json!({"name": "mine-new"}),
        "Adopt" => json!({"name": "mine-new", "namespace": ""}),
        _ => json!({}),
    };
    merged(Value::Object(usual.collect()), particular)
}

/// Each way in which the RPC's request can name one of the things.
fn aims(rpc: &str, Things { name, operation, artifact }: &Things) -> Vec<Value> {
    let fields = request_fields(rpc);
    let has = |field: &str| fields.iter().any(|it| it == field);
    let is_named = rpc.contains("Instance")
        || rpc.contains("Revision") && !has("model")
        || rpc.ends_with("Topology") && rpc != "TranslateTopology"
        || ["Install", "Upgrade", "Rollback", "Adopt", "Uninstall"].contains(&rpc);
    let consumer =
        format!("{{applications: {{app: {{charm: app}}}}, saas: {{far: {{url: {name}.db}}}}}}");
    let waits = [
        json!({"juju": {"model": name, "whole_model": true}}),
        json!({"kubernetes": {"namespace": name, "resource": "configmap/it"}}),
    ];
    let chart = json!({"chart": {"repository": "charts", "name": "app"}});
    let is_wait = ["Check", "Wait"].contains(&rpc);
    let all = [
        (has("model") && rpc != "ListOperations", json!({"model": name})),
        (has("model") && rpc != "ListOperations", json!({"model": format!("admin/{name}")})),
        (has("models"), json!({"models": [name]})),
        (has("name") && is_named, json!({"name": name})),
        (has("namespace") && !has("model"), json!({"namespace": name})),
        (rpc == "Adopt", json!({"model": "", "namespace": name})),
        (rpc == "Install", json!({"model": "", "namespace": name, "source": chart})),
        (has("id"), json!({"id": operation})),
        (rpc == "GetArtifact", json!({"sha256": artifact})),
        (has("source"), json!({"source": {"artifact": artifact}})),
        (["Install", "Upgrade"].contains(&rpc), json!({"source": {"bundle_yaml": consumer}})),
        (has("resources"), json!({"resources": {"notes": {"file": {"artifact": artifact}}}})),
        (has("template"), json!({"template": {"artifact": artifact}})),
        (
            has("template") && rpc != "TranslateTopology",
            json!({"template": template(name, "ConfigMap", "it")}),
        ),
        (
            has("new_model"),
            json!({"name": "mine-new", "install_if_absent": true, "new_model": {"model": name}}),
        ),
        (rpc == "ConsumeOffer", json!({"url": format!("{name}.db"), "application": "far"})),
        (is_wait, json!({"targets": [waits[0]]})),
        (is_wait, json!({"targets": [waits[1]]})),
    ];
    let aimed = |aim: Value| {
        let mut request = own_request(rpc);
        request.as_object_mut().unwrap().extend(aim.as_object().unwrap().clone());
        request
    };
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, aim)| aimed(aim)).collect()
}

/// The reason of the refusal, and all of the answer with the things' own names taken out.
async fn answer(client: &Grpc, rpc: &str, request: Value, things: &Things) -> (String, String) {
    let answer = client.try_call(rpc, vec![request]).await;
    let reason =
        answer.as_ref().err().map_or("accepted".to_owned(), |refusal| refusal.reason.clone());
    let text = match answer {
        Ok(reply) => reply.to_string(),
        Err(it) => format!(
            "{:?} {} {:?} {:?}",
            it.code,
            it.message,
            it.field,
            BTreeSet::from_iter(it.metadata)
        ),
    };
    (
        reason,
        [things.name, &things.operation, &things.artifact]
            .iter()
            .fold(text, |text, it| text.replace(it, "…")),
    )
}

#[tokio::test]
async fn no_rpc_lets_a_tenant_change_or_learn_what_another_owns() {
    let Some(plane) = ControlPlane::shared().await else { return };
    let (server, gate) = (serve(&plane.admin().await).await, Gate::new());
    let [mine, owner, admin] = ["mine", "theirs", "admin"].map(|name| server.by(name));
    for (client, name) in [(&mine, "mine"), (&owner, "theirs")] {
        client.succeed("Install", install(name, json!({}))).await;
        client
            .succeed(
                "CreateOffer",
                json!({"model": name, "application": "db", "endpoints": ["out"]}),
            )
            .await;
        client
            .succeed(
                "CreateSecret",
                json!({"model": name, "name": "login", "content": {"text": {"word": name}}}),
            )
            .await;
        client
            .succeed(
                "DeployTopology",
                json!({"name": name, "template": template(name, "ConfigMap", "it")}),
            )
            .await;
    }
    let upload = json!({"chunk": BASE64_STANDARD.encode("applications: {theirs: {charm: app}}")});
    let artifact = owner.call("UploadArtifact", upload).await["artifact"]["sha256"].take();
    let mut feed = mine.open("WatchFeed", vec![json!({"cursor": "0"})]).await.unwrap().into_inner();
    // It holds the instance's locks throughout.
    let action =
        json!({"application": "db", "action": "run", "parameters": {"script": gate.pass()}});
    let mut upgrade = owner.start("Upgrade", json!({"name": "theirs", "before": [action], "parameters": {"db": {"scale": 2}}, "wait": {"settle": "0s"}})).await;
    upgrade.until("is running as operation").await;

    let theirs = Things {
        name: "theirs",
        operation: upgrade.id.clone(),
        artifact: artifact.as_str().unwrap().to_owned(),
    };
    let absent = Things {
        name: "absent",
        operation: uuid::Uuid::now_v7().to_string(),
        artifact: "0".repeat(64),
    };
    let started = async || {
        admin.call("ListOperations", json!({})).await["operations"].as_array().unwrap().len()
    };
    let (before, mut faults, mut unaimed) = (started().await, Vec::new(), Vec::new());
    for rpc in &rpcs() {
        let tries = Vec::from_iter(aims(rpc, &theirs).into_iter().zip(aims(rpc, &absent)));
        if tries.is_empty() {
            unaimed.push(rpc.clone());
        }
        for (at_theirs, at_nothing) in tries {
            let real = answer(&mine, rpc, at_theirs.clone(), &theirs).await;
            let is_barred =
                ["OUTSIDE_LIMITS", "ROLE_TOO_LOW", "OPERATION_NOT_FOUND", "ARTIFACT_NOT_FOUND"]
                    .contains(&&*real.0);
            if !is_barred || real != answer(&mine, rpc, at_nothing, &absent).await {
                faults.push(format!("{rpc} {:.150}: {real:?}", at_theirs.to_string()));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(started().await, before);

    // The rest name nothing of a tenant's. They are refused, or show nothing of the other.
    for rpc in unaimed {
        let has_cluster = rpc.ends_with("Cluster");
        let request = if has_cluster { json!({"name": "default"}) } else { json!({}) };
        let reply = format!("{:?}", mine.try_call(&rpc, vec![request]).await);
        assert!(!reply.contains("theirs"), "{rpc}: {reply}");
    }
    for filter in [
        json!({"model": "theirs"}),
        json!({"instance": "theirs"}),
        json!({"caller": "theirs"}),
        json!({"parent_id": theirs.operation}),
        json!({"id_part": theirs.operation}),
    ] {
        assert_ne!(admin.call("ListOperations", filter.clone()).await["operations"], json!([]));
        assert_eq!(mine.call("ListOperations", filter).await["operations"], json!([]));
    }
    for (rpc, request) in [
        ("GetModelStatus", json!({"model": "mine-x"})),
        ("GetInstanceStatus", json!({"name": "mine-x"})),
        ("GetTopology", json!({"name": "mine-x"})),
    ] {
        let refusal = mine.refusal(rpc, request).await;
        assert!(
            refusal.message.ends_with("mine)") && !refusal.message.contains("theirs"),
            "{refusal:?}"
        );
    }

    gate.open();
    upgrade.end().await.success();
    mine.succeed("SetInstanceLabels", json!({"name": "mine", "labels": {"last": "word"}})).await;
    let mut told = String::new();
    while !told.contains("SetInstanceLabels") {
        told += &in_time("the feed", feed.message()).await.unwrap().unwrap().to_string();
    }
    assert!(told.contains("Install") && !told.contains("theirs"), "{told}");
}

#[tokio::test]
async fn a_tenant_does_its_own_work_and_stays_in_its_namespaces() {
    let Some(plane) = ControlPlane::shared().await else { return };
    let server = serve(&plane.admin().await).await;
    let [mine, viewer, admin] = ["mine", "mine-viewer", "admin"].map(|name| server.by(name));

    // An artifact that the server has already becomes the tenant's once the tenant has sent it.
    let upload =
        json!({"chunk": BASE64_STANDARD.encode("applications: {app: {charm: app, num_units: 1}}")});
    let sha256 = admin.call("UploadArtifact", upload.clone()).await["artifact"]["sha256"].take();
    mine.refusal("GetArtifact", json!({"sha256": sha256}))
        .await
        .is(Code::NotFound, "ARTIFACT_NOT_FOUND");
    mine.call("UploadArtifact", upload).await;
    mine.succeed(
        "Install",
        json!({"name": "mine-app", "source": {"artifact": sha256}, "wait": {"settle": "0s"}}),
    )
    .await;

    // What an admin installed for it is the tenant's to change, charms and all.
    admin.succeed("Install", install("mine", json!({}))).await;
    mine.succeed(
        "Upgrade",
        json!({"name": "mine", "parameters": {"db": {"scale": 2}}, "wait": {"settle": "0s"}}),
    )
    .await;
    mine.succeed("Upgrade", json!({"name": "mine", "source": probe_bundle("applications: {db: {charm: ./probe, num_units: 2}}"), "wait": {"settle": "0s"}})).await;
    mine.succeed(
        "RunAction",
        merged(Rig::script_request("action-set password=hush"), json!({"model": "mine"})),
    )
    .await;
    let seen =
        viewer.call("ListOperations", json!({"instance": "mine"})).await["operations"].take();
    assert_eq!((seen.as_array().unwrap().len(), &seen[0]["kind"]), (4, &json!("RunAction")));
    assert!(
        !viewer
            .call("GetOperation", json!({"id": seen[0]["id"]}))
            .await
            .to_string()
            .contains("hush")
    );

    let wait = |resource| json!({"targets": [{"kubernetes": {"namespace": "mine", "resource": resource, "exists": true}}]});
    mine.refusal("Check", wait("namespace/theirs"))
        .await
        .is(Code::PermissionDenied, "OUTSIDE_LIMITS");
    mine.start("Wait", wait("namespace/theirs"))
        .await
        .end()
        .await
        .failure(Code::PermissionDenied, "OUTSIDE_LIMITS");
    let wide = admin.start("Wait", wait("namespace/theirs")).await.end().await.id;
    mine.refusal("GetOperation", json!({"id": wide}))
        .await
        .is(Code::NotFound, "OPERATION_NOT_FOUND");
    mine.succeed("Wait", wait("serviceaccount/default")).await;
    for (kind, name) in [("PersistentVolume", "mine"), ("Namespace", "theirs")] {
        let request = json!({"name": "mine", "template": template("mine", kind, name)});
        mine.refusal("DeployTopology", request).await.is(Code::PermissionDenied, "OUTSIDE_LIMITS");
    }
}
