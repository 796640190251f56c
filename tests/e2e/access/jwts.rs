//! Tokens that a real API server issues to service accounts.

use std::fs;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey};
use serde_json::{Value, json};
use tonic::Code;

use super::reloading::{end_of, open_feed};
use super::{Files, Guarded, who};
use crate::support::kube::{ControlPlane, Kube};
use crate::support::{Grpc, merged};

async fn issue(kube: &Kube, namespace: &str, audiences: &[&str]) -> String {
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default/token");
    let reply =
        kube.request("POST", &path, &json!({"spec": {"audiences": audiences}})).await.unwrap();
    serde_json::from_str::<Value>(&reply).unwrap()["status"]["token"].as_str().unwrap().to_owned()
}

/// The API server issues no token for less than ten minutes, so this signs with its key.
fn forge(kube: &Kube, token: &str, changes: Value) -> String {
    let pem = fs::read_to_string(kube.kubeconfig.with_file_name("pki/sa.key")).unwrap();
    let key = EncodingKey::from_ec_der(&rcgen::KeyPair::from_pem(&pem).unwrap().serialize_der());
    let real = jsonwebtoken::dangerous::insecure_decode::<Value>(token).unwrap();
    jsonwebtoken::encode(&real.header, &merged(real.claims, changes), &key).unwrap()
}

async fn serve(kube: &Kube, namespace: &str, files: Files, keys: Value) -> Guarded {
    let issuer = kube.get("/.well-known/openid-configuration").await["issuer"].take();
    let issuer =
        merged(json!({"name": "cluster", "issuer": issuer, "audience": "charmline"}), keys);
    let subject = format!("system:serviceaccount:{namespace}:default");
    let pod = json!({"name": "pod", "role": "viewer", "issuer": "cluster", "subject": subject});
    files.serve(json!({"issuers": [issuer], "callers": [pod]}), &[]).await
}

fn bearing(server: &Guarded, token: &str) -> Grpc {
    server.with_header("authorization", &format!("Bearer {token}"))
}

#[tokio::test]
async fn a_service_accounts_token_is_checked_against_the_api_servers_keys() {
    let Some(plane) = ControlPlane::shared().await else { return };
    let (kube, files) = (plane.admin().await, Files::new());
    let (namespace, other) = (kube.namespace().await, kube.namespace().await);
    let cluster = kube.kubeconfig_json()["clusters"][0]["cluster"].take();
    let authority = BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap());
    let keys = json!({
        "keys_url": format!("{}/openid/v1/jwks", cluster["server"].as_str().unwrap()),
        "ca_certificate_file": files.write("ca", authority.unwrap()),
        "token_file": files.write("own", issue(&kube, &other, &[]).await),
    });
    let server = serve(&kube, &namespace, files, keys).await;
    let token = issue(&kube, &namespace, &["charmline"]).await;
    assert_eq!(who(&bearing(&server, &token)).await, "pod");
    server.audits("GetCredential", &[r#"caller="pod""#, r#"proof="jwt""#]).await;

    let (now, parts) = (jiff::Timestamp::now().as_second(), Vec::from_iter(token.split('.')));
    let of_another = issue(&kube, &other, &["charmline"]).await;
    let claims = jsonwebtoken::dangerous::insecure_decode::<Value>(&token).unwrap();
    let shared = jsonwebtoken::Header { alg: Algorithm::HS256, ..claims.header };
    let public = fs::read(kube.kubeconfig.with_file_name("pki/sa.pub")).unwrap();
    for (token, complaint) in [
        (issue(&kube, &namespace, &[]).await, "another audience"),
        (issue(&kube, &namespace, &["vault"]).await, "another audience"),
        (of_another.clone(), "no caller has the subject"),
        (forge(&kube, &token, json!({"exp": now - 60})), "has expired"),
        (forge(&kube, &token, json!({"nbf": now + 3600})), "not valid yet"),
        (forge(&kube, &token, json!({"iss": "https://elsewhere.invalid"})), "not among"),
        (
            format!("{}.{}.{}", parts[0], parts[1], of_another.rsplit('.').next().unwrap()),
            "was not signed",
        ),
        (format!("{}.{}.", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#), parts[1]), "token"),
        (
            jsonwebtoken::encode(
                &shared,
                &claims.claims,
                &EncodingKey::from_secret(&public).unwrap(),
            )
            .unwrap(),
            "was not signed",
        ),
    ] {
        let refusal = bearing(&server, &token).refusal("GetServerInfo", json!({})).await;
        refusal.is(Code::Unauthenticated, "UNAUTHENTICATED").mentions(&[complaint]);
    }
}

#[tokio::test]
async fn a_stream_ends_when_its_token_expires_or_its_key_is_withdrawn() {
    let Some(plane) = ControlPlane::shared().await else { return };
    let (kube, files) = (plane.admin().await, Files::new());
    let (namespace, mut keys) = (kube.namespace().await, kube.get("/openid/v1/jwks").await);
    let from_file = json!({"keys_file": files.write("keys", keys.to_string())});
    let server = serve(&kube, &namespace, files, from_file).await;
    let token = issue(&kube, &namespace, &["charmline"]).await;
    let lasting = open_feed(&bearing(&server, &token)).await;

    // It is within the leeway for clocks, and soon will not be.
    let brief = forge(&kube, &token, json!({"exp": jiff::Timestamp::now().as_second() - 15}));
    assert_eq!(end_of(open_feed(&bearing(&server, &brief)).await).await, Code::Unavailable);
    keys["keys"][0]["kid"] = "another".into();
    server.files.write("keys", keys.to_string());
    assert_eq!(end_of(lasting).await, Code::Unauthenticated);
}
