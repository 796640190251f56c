//! Adding, checking and removing repositories.

use std::fs;

use serde_json::json;
use testing::certificates::{Pair, expired, parameters};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tonic::Code;

use super::{PASSWORD, add, basic_header, guard};
use crate::support::{Page, Server, Web, assert_mentions, in_time, merged};

#[tokio::test]
async fn a_repository_is_stored_only_if_it_answers_is_trusted_and_lets_the_server_in() {
    let (server, web) = (Server::start(&[]).await, Web::secure().await);
    let good = merged(json!({"name": "team", "url": web.url("/team")}), guard(&web));
    let stranger = Web::secure().await;
    for (change, cause) in [
        (json!({"ca_certificate": ""}), "certificate cannot be trusted"),
        (json!({"ca_certificate": stranger.ca_certificate}), "certificate cannot be trusted"),
        (json!({"basic": {"password": "wrong"}}), "401"),
    ] {
        let refusal = server.refusal("AddRepository", merged(good.clone(), change)).await;
        refusal.is(Code::FailedPrecondition, "REPOSITORY_LOGIN_FAILED").mentions(&[cause]);
    }
    assert_eq!(web.visits().len(), 1, "credentials went to a server that was not trusted");

    web.serve("/team/", Page::Status(503));
    let refusal = server.refusal("AddRepository", good).await;
    refusal.is(Code::Unavailable, "REPOSITORY_UNREACHABLE").mentions(&["503"]);
    assert_eq!(server.call("ListRepositories", json!({})).await["repositories"], json!([]));
}

#[tokio::test]
async fn a_repeat_replaces_credentials_and_they_outlive_a_crash() {
    let (mut server, web) = (Server::start(&[]).await, Web::secure().await);
    let url = web.url("/team");
    assert_eq!(add(&server, "team", &url, guard(&web)).await["created"], true);
    web.require("Bearer rotated");
    let rotated = json!({"token": "rotated", "ca_certificate": web.ca_certificate});
    assert_eq!(add(&server, "team", &format!("{url}/"), rotated).await["created"], false);
    server
        .refusal("AddRepository", json!({"name": "team", "url": web.url("/other")}))
        .await
        .is(Code::AlreadyExists, "REPOSITORY_EXISTS")
        .mentions(&[&url]);

    server.crash_and_restart().await;
    server.succeed("SyncRepositories", json!({})).await;
    let expected = json!({
        "name": "team", "url": format!("{url}/"), "has_ca_certificate": true,
        "authentication": "REPOSITORY_AUTHENTICATION_TOKEN",
    });
    assert_eq!(server.call("GetRepository", json!({"name": "team"})).await["repository"], expected);
}

#[tokio::test]
async fn synchronising_reports_each_repository_and_fails_if_any_does() {
    let server = Server::start(&["--download-idle-timeout", "3s"]).await;
    let (web, locked) = (Web::plain().await, Web::plain().await);
    for name in ["good", "hung"] {
        add(&server, name, &web.url(&format!("/{name}")), json!({})).await;
    }
    add(&server, "locked", &locked.origin, json!({})).await;
    web.serve("/hung/", Page::Stalled(""));
    locked.require("Bearer new");

    let ended = server.start("SyncRepositories", json!({})).await.end().await;
    ended.failure(Code::FailedPrecondition, "REPOSITORY_UNHEALTHY").mentions(&["hung, locked"]);
    let checks = ended.outcome["sync_repositories"]["checks"].as_array().unwrap();
    let verdicts: Vec<_> = checks.iter().map(|it| json!([it["name"], it["reason"]])).collect();
    let expected = json!([
        ["good", ""],
        ["hung", "REPOSITORY_UNREACHABLE"],
        ["locked", "REPOSITORY_LOGIN_FAILED"]
    ]);
    assert_eq!(json!(verdicts), expected);
    server.succeed("SyncRepositories", json!({"names": ["good"]})).await;
}

#[tokio::test]
async fn a_bad_field_is_refused_by_name_without_being_quoted_or_tried() {
    let (server, web) = (Server::start(&[]).await, Web::secure().await);
    let with_login = web.origin.replace("://", &format!("://bob:{PASSWORD}@"));
    let plain = web.origin.replace("https", "http");
    for (change, field) in [
        (json!({"name": ""}), "name"),
        (json!({"name": with_login}), "name"),
        (json!({"url": with_login}), "url"),
        (json!({"url": web.url(&format!("/?token={PASSWORD}"))}), "url"),
        (json!({"url": web.url("/a/../b")}), "url"),
        (json!({"url": "file:///srv/charms"}), "url"),
        (json!({"ca_certificate": PASSWORD}), "ca_certificate"),
        (json!({"url": plain, "ca_certificate": web.ca_certificate}), "ca_certificate"),
        (json!({"token": format!("{PASSWORD}\r\nx-more: 1")}), "token"),
        (json!({"basic": {"user": format!("bob:{PASSWORD}")}}), "basic.user"),
    ] {
        let request = merged(json!({"name": "team", "url": web.origin}), change);
        let refusal = server.refusal("AddRepository", request).await;
        refusal.is(Code::InvalidArgument, "INVALID_FIELD");
        assert_eq!(refusal.field.as_deref(), Some(field));
        assert!(!refusal.message.contains(PASSWORD), "{}", refusal.message);
    }
    assert_eq!(web.visits(), []);
}

#[tokio::test]
async fn https_goes_through_the_proxy_in_the_environment_unless_it_is_exempt() {
    let (web, proxy) = (Web::secure().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("http://al:p%40ss@{}", proxy.local_addr().unwrap());
    let behind = async |exempt| {
        Server::start_with(&[("HTTPS_PROXY", &url), ("no_proxy", exempt)], &[]).await
    };
    let target = web.origin.trim_start_matches("https://").to_owned();
    let tunnel = tokio::spawn({
        let target = target.clone();
        async move {
            let mut client = BufReader::new(proxy.accept().await.unwrap().0);
            let mut head = String::new();
            while client.read_line(&mut head).await.unwrap() > "\r\n".len() {}
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut upstream = TcpStream::connect(target).await.unwrap();
            copy_bidirectional(&mut client, &mut upstream).await.ok();
            head
        }
    });
    let server = behind("other.test").await;
    add(&server, "team", &web.origin, guard(&web)).await;
    let head = in_time("the tunnel to close", tunnel).await.unwrap();
    assert_mentions(&head, &[&format!("CONNECT {target} "), "Basic YWw6cEBzcw=="]);
    assert!(!head.contains(&basic_header()), "the proxy saw the repository's credentials");

    // The proxy is gone by now.
    let checked = server.start("SyncRepositories", json!({})).await.end().await.outcome;
    assert_mentions(&checked.to_string(), &["the proxy at 127.0.0.1"]);
    assert!(!checked.to_string().contains("p%40ss"), "{checked}");
    add(&behind("127.0.0.0/8").await, "team", &web.origin, guard(&web)).await;
}

#[tokio::test]
async fn the_command_line_adds_lists_checks_and_removes() {
    let (server, web) = (Server::start(&[]).await, Web::plain().await);
    guard(&web);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("{PASSWORD}\r\n")).unwrap();
    let login = ["--user", "bob", "--password-file", file.path().to_str().unwrap()];
    let added =
        server.cli(&[&["repository", "add", "team", &web.origin], &login[..]].concat()).await;
    assert!(added.status.success(), "{added:?}");
    assert_mentions(&format!("{added:?}"), &["Repository team is at", "unencrypted"]);

    assert_mentions(&server.cli_ok(&["repository", "list"]).await, &["team", &web.origin, "basic"]);
    assert_mentions(&server.cli_ok(&["repository", "sync"]).await, &["team", "1 of 1"]);
    server.cli_ok(&["repository", "remove", "team"]).await;
    let complaint = server.cli_error(&["repository", "sync", "team"]).await;
    assert_mentions(&complaint, &["REPOSITORY_NOT_FOUND"]);
}

#[tokio::test]
async fn the_trusted_certificate_may_be_the_repositorys_own_until_it_expires() {
    let (server, own) = (Server::start(&[]).await, Pair::self_signed(parameters("web")));
    for (name, pair) in [("pinned", own.issue(parameters("leaf"))), ("self-signed", own)] {
        let web = Web::showing(&pair, &pair).await;
        assert_eq!(add(&server, name, &web.url("/team"), guard(&web)).await["created"], true);
    }
    let old = Pair::self_signed(expired(parameters("web")));
    let web = Web::showing(&old, &old).await;
    let request = merged(json!({"name": "old", "url": web.url("/team")}), guard(&web));
    server.refusal("AddRepository", request).await.mentions(&["cannot be trusted", "Expired"]);
}
