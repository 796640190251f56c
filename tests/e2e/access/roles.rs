//! What each role may call and see, and the audit lines that it leaves.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use prost_types::FileDescriptorProto;
use serde_json::{Value, json};
use tonic::Code;

use super::{Files, caller, install, listed, one_of_each};
use crate::support::sandbox::Sandbox;
use crate::support::{Grpc, Rig, merged, rpcs};

const ROLES: [&str; 3] = ["viewer", "operator", "admin"];

/// The full name of each method that the server says it has.
async fn reflect(client: &Grpc) -> Vec<String> {
    let ask = async |request: Value| {
        client.call("grpc.reflection.v1.ServerReflection.ServerReflectionInfo", request).await
    };
    let mut methods = Vec::new();
    let listing = ask(json!({"list_services": ""})).await;
    for service in listing["list_services_response"]["service"].as_array().unwrap() {
        let name = service["name"].as_str().unwrap();
        let reply = ask(json!({"file_containing_symbol": name})).await;
        let file = reply["file_descriptor_response"]["file_descriptor_proto"][0].as_str().unwrap();
        let file = FileDescriptorProto::decode(&*BASE64_STANDARD.decode(file).unwrap()).unwrap();
        let service = file.service.iter().find(|it| name.ends_with(it.name())).unwrap();
        methods.extend(service.method.iter().map(|method| format!("{name}.{}", method.name())));
    }
    methods
}

/// The rank of the role that the manual gives a method.
fn documented_rank(method: &str) -> usize {
    let manual = include_str!("../../../docs/running/access.md");
    let name = format!("`{}`", method.rsplit('.').next().unwrap());
    if method.starts_with("grpc.reflection.") {
        return 0;
    }
    let rows = manual.lines().filter(|row| row.starts_with("| ") && row.contains("Service |"));
    let rank = |row: &str| row.split('|').skip(2).position(|cell| cell.contains(&name));
    rows.filter_map(rank).next().expect(method)
}

#[tokio::test]
async fn every_rpc_is_refused_without_credentials_and_below_its_role() {
    let server = Files::new().serve(json!({"callers": one_of_each()}), &[]).await;
    let mut methods = reflect(&server.by("viewer")).await;
    assert_eq!(methods.iter().filter(|it| it.starts_with("charmline.")).count(), rpcs().len());
    methods.push("grpc.reflection.v1alpha.ServerReflection.ServerReflectionInfo".to_owned());

    for method in &methods {
        if method.starts_with("grpc.health.") {
            assert_eq!(server.call(method, json!({})).await["status"], "SERVING");
            continue;
        }
        for stranger in [Grpc::to(&server.address), server.by("nobody")] {
            stranger.refusal(method, json!({})).await.is(Code::Unauthenticated, "UNAUTHENTICATED");
        }
        let needed = documented_rank(method);
        for role in &ROLES[..needed] {
            let refusal = server.by(role).refusal(method, json!({})).await;
            refusal.is(Code::PermissionDenied, "ROLE_TOO_LOW");
            assert_eq!(refusal.metadata["role"], ROLES[needed], "{method}");
        }
        for role in &ROLES[needed..] {
            let code = server.by(role).open(method, vec![json!({})]).await.err().map(|it| it.code);
            let denials = [Code::Unauthenticated, Code::PermissionDenied, Code::Unimplemented];
            assert!(code.is_none_or(|code| !denials.contains(&code)), "{role}: {method}: {code:?}");
        }
    }
    assert!(!server.log().contains("s3cret"));
}

#[tokio::test]
async fn operations_are_seen_by_those_who_could_have_started_them() {
    let sandbox = Sandbox::start("3.6").await;
    let callers = [one_of_each(), vec![caller("guest", "viewer", json!({}))]].concat();
    let flags = ["--juju-data", sandbox.juju_data().to_str().unwrap()];
    let server = Files::new().serve(json!({"callers": callers}), &flags).await;
    let [viewer, operator, admin] = ROLES.map(|role| server.by(role));

    operator.succeed("Install", install("shop", json!({}))).await;
    let applications = json!([{"name": "never"}]);
    let wait = json!({"targets": [{"juju": {"model": "shop", "applications": applications}}]});
    let waiting = viewer.start("Wait", wait).await;

    // One request id means one operation for each caller.
    let script = merged(Rig::script_request("echo hush"), json!({"options": {"request_id": "r"}}));
    let mut ids = Vec::new();
    for client in [&operator, &operator, &admin] {
        ids.push(client.start("RunAction", script.clone()).await.end().await.id);
    }
    assert!(ids[0] == ids[1] && ids[0] != ids[2], "{ids:?}");

    let action = json!({"id": ids[2]});
    operator.call("GetOperation", action.clone()).await;
    for rpc in ["WatchOperation", "CancelOperation"] {
        viewer.refusal(rpc, action.clone()).await.is(Code::PermissionDenied, "ROLE_TOO_LOW");
    }
    let seen = viewer.call("GetOperation", action).await["operation"].take();
    assert_eq!(
        json!([seen["withheld"], seen["caller"], seen["outcome"], seen["request_id"]]),
        json!([true, "admin", null, ""])
    );
    let kinds = async |client| listed(client, "ListOperations", "operations", "kind").await;
    assert_eq!(kinds(&viewer).await, kinds(&operator).await);
    assert_eq!(kinds(&operator).await, ["RunAction", "RunAction", "Wait", "Install"]);

    let wait = json!({"id": waiting.id});
    let refusal = server.by("guest").refusal("CancelOperation", wait.clone()).await;
    refusal.is(Code::PermissionDenied, "ROLE_TOO_LOW");
    viewer.call("CancelOperation", wait).await;
    waiting.end().await.failure(Code::Cancelled, "CANCELLED");

    let accepted = [r#"caller="admin""#, r#"proof="token""#, "127.0.0.1:", "accepted", &ids[2]];
    server.audits("RunAction", &accepted).await;
    operator.refusal("Install", install("shop", json!({}))).await;
    let refused = [r#"subject="shop""#, "sandbox", "refused", "INSTANCE_EXISTS"];
    server.audits("Install", &refused).await;
    viewer.refusal("Uninstall", json!({"name": "shop"})).await;
    server.audits("Uninstall", &[r#"caller="viewer""#, "ROLE_TOO_LOW"]).await;
    server.refusal("ListModels", json!({})).await;
    server.audits("ListModels", &["UNAUTHENTICATED"]).await;
    assert_eq!(server.audit_of("ListOperations"), [""; 0]);
}
