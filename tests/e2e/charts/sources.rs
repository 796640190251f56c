//! Charts from a Helm repository, and from a real OCI registry.

use std::path::Path;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, BufReader};
use tonic::Code;

use super::*;
use crate::support::{Page, Web, assert_mentions, in_time};

/// A line of `htpasswd -B` for the user `reader` and the password `open-sesame`.
const LOGIN: &str = "reader:$2b$04$charmlinecharmlinechaud.n5DNxkkEn3z6EX4TVvUZ0dlu1l8Eu";
const VERSIONS: [&str; 4] = ["1.0.0", "1.2.0+build.5", "2.0.0", "3.0.0-rc.1"];

/// Packs each version as Helm does.
async fn package(yard: &Yard, into: &Path) {
    for version in VERSIONS {
        let chart = folder(version, &[echo()]);
        yard.helm(&["package", chart.path().to_str().unwrap(), "-d", into.to_str().unwrap()]).await;
    }
}

async fn version_of(yard: &Yard, chart: Value) -> Value {
    yard.call("Inspect", json!({"source": {"chart": chart}})).await["chart"]["chart"]["version"]
        .take()
}

#[tokio::test]
async fn a_chart_comes_from_a_repository_and_a_rollback_needs_none() {
    let Some(yard) = Yard::new().await else { return };
    let (web, packed) = (Web::secure().await, tempfile::tempdir().unwrap());
    package(&yard, packed.path()).await;
    yard.helm(&["repo", "index", packed.path().to_str().unwrap()]).await;
    for file in packed.path().read_dir().unwrap().flatten() {
        web.file(
            &format!("/charts/{}", file.file_name().display()),
            std::fs::read(file.path()).unwrap(),
        );
    }
    web.require("Bearer let-me-in");
    let repository = json!({"name": "shop", "url": web.url("/charts"), "token": "let-me-in", "ca_certificate": web.ca_certificate});
    yard.succeed("AddRepository", repository).await;

    let named = |version: &str| json!({"repository": "shop", "name": "app", "version": version});
    for (wanted, found) in
        [("", "2.0.0"), ("^1", "1.2.0+build.5"), ("1.0.0", "1.0.0"), (">2.0.0-0 <4.0.0-0", "2.0.0")]
    {
        assert_eq!(version_of(&yard, named(wanted)).await, found);
    }
    let refused = async |chart| {
        yard.refusal("Install", yard.request(json!({"chart": chart}), json!({}))).await
    };
    refused(named("4.x"))
        .await
        .is(Code::NotFound, "CHART_NOT_FOUND")
        .mentions(&["2.0.0, 1.2.0+build.5"]);
    refused(merged(named(""), json!({"name": "apq"}))).await.mentions(&["it has: app"]);
    refused(merged(named(""), json!({"sha256": "0".repeat(64)})))
        .await
        .is(Code::InvalidArgument, "DIGEST_MISMATCH");

    yard.cli_ok(&["install", "web", "helm:shop/app", "--version", "~1.0", "-n", &yard.namespace])
        .await;
    let archive = std::fs::read(packed.path().join("app-1.0.0.tgz")).unwrap();
    assert_eq!(
        yard.status().await["instance"]["chart"]["sha256"],
        hex::encode(Sha256::digest(&archive))
    );
    yard.cli_ok(&["upgrade", "web", &web.url("/charts/app-2.0.0.tgz")]).await;
    web.file("/charts/app-2.0.0.tgz", archive);
    refused_upgrade(&yard, named("2.0.0")).await.is(Code::InvalidArgument, "DIGEST_MISMATCH");

    // An index cannot send the server to a place that nobody has registered.
    let stranger = Web::plain().await;
    let index =
        json!({"entries": {"app": [{"version": "9.0.0", "urls": [stranger.url("/app.tgz")]}]}});
    web.file("/charts/index.yaml", index.to_string());
    refused_upgrade(&yard, named("")).await.is(Code::FailedPrecondition, "REPOSITORY_REQUIRED");
    assert_eq!(stranger.visits(), []);

    yard.succeed("RemoveRepository", json!({"name": "shop"})).await;
    web.visits();
    yard.succeed("Rollback", json!({"name": "web"})).await;
    yard.succeed("Upgrade", json!({"name": "web", "values": {"a": 1}})).await;
    assert_eq!((echoed(&yard).await, web.visits()), (json!({"edition": "v1.0.0", "a": 1}), vec![]));
}

async fn refused_upgrade(yard: &Yard, chart: Value) -> crate::support::Refusal {
    yard.refusal("Upgrade", json!({"name": "web", "source": {"chart": chart}})).await
}

#[tokio::test]
async fn a_chart_comes_from_a_registry() {
    let Some(yard) = Yard::new().await.filter(|_| has_program("docker-registry")) else { return };
    let home = tempfile::tempdir().unwrap();
    let within = |name: &str| home.path().join(name).to_str().unwrap().to_owned();
    let config = json!({
        "version": 0.1, "http": {"addr": "127.0.0.1:0"}, "log": {"accesslog": {"disabled": true}},
        "storage": {"filesystem": {"rootdirectory": within("data")}},
        "auth": {"htpasswd": {"realm": "test", "path": within("logins")}},
    });
    std::fs::write(within("logins"), LOGIN).unwrap();
    std::fs::write(within("config.yaml"), config.to_string()).unwrap();
    let mut registry = Command::new("docker-registry");
    registry.args(["serve", &within("config.yaml")]).stderr(Stdio::piped()).kill_on_drop(true);
    let mut registry = registry.spawn().unwrap();
    let mut log = BufReader::new(registry.stderr.take().unwrap()).lines();
    let address = loop {
        let line = in_time("the registry", log.next_line()).await.unwrap().unwrap();
        if let Some((_, rest)) = line.split_once("listening on ") {
            break rest.split('"').next().unwrap().to_owned();
        }
    };
    tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
    package(&yard, home.path()).await;
    let url = format!("oci://{address}/shop");
    for version in VERSIONS {
        let archive = within(&format!("app-{version}.tgz"));
        yard.helm(&[
            "push",
            &archive,
            &url,
            "--plain-http",
            "--username",
            "reader",
            "--password",
            "open-sesame",
        ])
        .await;
    }

    let by_url = json!({"name": format!("{url}/app"), "version": "^1"});
    let request = yard.request(json!({"chart": by_url}), json!({}));
    yard.refusal("Install", request.clone())
        .await
        .is(Code::FailedPrecondition, "REPOSITORY_REQUIRED");
    let add = |password| json!({"name": "hub", "url": format!("oci+http://{address}/shop"), "basic": {"user": "reader", "password": password}});
    yard.refusal("AddRepository", add("wrong"))
        .await
        .is(Code::FailedPrecondition, "REPOSITORY_LOGIN_FAILED");
    let added = yard.succeed("AddRepository", add("open-sesame")).await;
    assert_eq!(added["add_repository"]["repository"]["url"], format!("oci+http://{address}/shop/"));
    yard.succeed("Install", request).await;
    assert_eq!(echoed(&yard).await["edition"], "v1.2.0+build.5");

    let named = |version: &str| json!({"repository": "hub", "name": "app", "version": version});
    for (wanted, found) in
        [("", "2.0.0"), ("3.0.0-rc.1", "3.0.0-rc.1"), ("1.2.0+build.5", "1.2.0+build.5")]
    {
        assert_eq!(version_of(&yard, named(wanted)).await, found);
    }
    refused_upgrade(&yard, named("9.9.9")).await.is(Code::NotFound, "CHART_NOT_FOUND");
    refused_upgrade(&yard, merged(named(""), json!({"name": "../other"})))
        .await
        .is(Code::InvalidArgument, "INVALID_FIELD");
    registry.kill().await.unwrap();
    yard.succeed("Upgrade", json!({"name": "web", "values": {"a": 1}})).await;
    assert!(!yard.log().contains("open-sesame"));
}

#[tokio::test]
async fn a_registrys_token_service_gets_only_the_credentials_that_are_its_own() {
    let Some(yard) = Yard::new().await else { return };
    let (registry, service) = (Web::plain().await, Web::plain().await);
    let challenge = format!(
        "HTTP/1.1 401 Unauthorized\r\nwww-authenticate: Bearer realm=\"{}\",service=\"a b\"\r\ncontent-length: 0\r\n\r\n",
        service.url("/token")
    );
    let archive = BASE64_STANDARD.decode(chart("1.0.0", &[])["archive"].as_str().unwrap()).unwrap();
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(&archive)));
    let layer = json!({"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "digest": digest});
    registry.file("/v2/app/manifests/1.0.0", json!({"layers": [layer]}).to_string());
    registry.file(&format!("/v2/app/blobs/{digest}"), archive);
    registry.file("/v2/app/tags/list?n=1000", r#"{"tags": ["0.1.0"]}"#);
    registry.file("/v2/app/tags/list?n=1000&last=0.1.0", r#"{"tags": ["1.0.0"]}"#);
    registry.file("/v2/app/tags/list?n=1000&last=1.0.0", r#"{"tags": null}"#);
    registry.serve("/v2/app/tags/list", Page::Cut(challenge.leak()));
    service.file("/token?service=a+b", r#"{"access_token": "granted"}"#);
    let url = registry.url("/").replace("http:", "oci+http:");
    yard.succeed("AddRepository", json!({"name": "hub", "url": url, "token": "the-registrys"}))
        .await;

    let source = json!({"repository": "hub", "name": "app"});
    let refusal = yard.refusal("Inspect", json!({"source": {"chart": source}})).await;
    refusal.is(Code::FailedPrecondition, "REPOSITORY_REQUIRED");
    assert_eq!(service.visits(), []);
    yard.succeed(
        "AddRepository",
        json!({"name": "login", "url": service.url("/"), "token": "the-services"}),
    )
    .await;
    assert_eq!(version_of(&yard, source).await, "1.0.0");
    assert_mentions(
        service.visits().last().unwrap().authorization.as_ref().unwrap(),
        &["the-services"],
    );
    assert_mentions(
        registry.visits().last().unwrap().authorization.as_ref().unwrap(),
        &["Bearer granted"],
    );
}
