//! Where a download may go, what it carries there, and how it fails.

use std::fs;

use serde_json::{Value, json};
use tonic::Code;

use super::{PASSWORD, add, basic_header, guard, install, sha256};
use crate::support::sandbox::Sandbox;
use crate::support::{Page, Refusal, Rig, Server, Web};

const BUNDLE: &str = "applications: {db: {charm: postgresql, num_units: 1}}";

fn at(url: &str) -> Value {
    json!({"url": {"url": url}})
}

async fn refusal(rig: &Rig, source: Value) -> Refusal {
    let refusal = rig.refusal("Install", install("refused", source)).await;
    assert_eq!(rig.call("ListInstances", json!({})).await["instances"], json!([]));
    refusal
}

#[tokio::test]
async fn a_url_under_no_repository_is_never_requested() {
    let (rig, web, other) = (Rig::new("3.6").await, Web::plain().await, Web::plain().await);
    add(&rig, "team", &web.url("/team"), json!({})).await;
    web.visits();
    for site in [&web, &other] {
        let refusal = refusal(&rig, at(&site.file("/team-b/bundle.yaml", BUNDLE))).await;
        refusal.is(Code::FailedPrecondition, "REPOSITORY_REQUIRED");
        refusal.mentions(&[&format!("repository add NAME {}/", site.origin)]);
        assert_eq!(refusal.metadata["url"], site.url("/"));
    }
    for path in ["../team-b", "%2e%2e/team-b", "..%2fteam-b", "..\\team-b"] {
        let url = web.url(&format!("/team/{path}/bundle.yaml"));
        refusal(&rig, at(&url)).await.is(Code::InvalidArgument, "INVALID_FIELD");
    }
    for path in ["../team-b/bundle.yaml", "/team-b/bundle.yaml", "%2e%2e/team-b/bundle.yaml", ""] {
        let source = json!({"repository": {"name": "team", "path": path}});
        refusal(&rig, source).await.is(Code::InvalidArgument, "INVALID_SOURCE");
    }
    let source = json!({"repository": {"name": "teem", "path": "bundle.yaml"}});
    refusal(&rig, source).await.is(Code::NotFound, "REPOSITORY_NOT_FOUND").mentions(&["team"]);
    assert_eq!((web.visits(), other.visits()), (vec![], vec![]));
}

#[tokio::test]
async fn redirects_stay_within_repositories_and_credentials_within_their_own() {
    let (rig, web, mirror) = (Rig::new("3.6").await, Web::secure().await, Web::plain().await);
    add(&rig, "team", &web.url("/team"), guard(&web)).await;
    let start = web.serve("/team/v1/latest", Page::Redirect("../moved".into()));
    web.serve("/team/moved", Page::Redirect(mirror.file("/bundle.yaml?signed=1", BUNDLE)));
    let aside = web.serve("/team/aside", Page::Redirect(web.file("/private/bundle.yaml", BUNDLE)));
    web.visits();

    for (url, destination) in [(&start, mirror.url("/bundle.yaml")), (&aside, web.url("/private"))]
    {
        let refusal = refusal(&rig, at(url)).await;
        refusal.is(Code::FailedPrecondition, "REPOSITORY_REQUIRED");
        refusal.mentions(&[url, &format!("redirects to {destination}")]);
    }
    assert!(web.visits().iter().all(|visit| visit.target.starts_with("/team/")));
    assert_eq!(mirror.visits(), []);

    add(&rig, "mirror", &mirror.origin, json!({})).await;
    rig.succeed("Install", install("shop", at(&start))).await;
    let carried = |web: &Web| Vec::from_iter(web.visits().into_iter().map(|it| it.authorization));
    assert_eq!(carried(&web), [Some(basic_header()), Some(basic_header())]);
    assert_eq!(carried(&mirror), [None, None]);
}

#[tokio::test]
async fn the_named_repository_or_else_the_innermost_gives_the_credentials() {
    let (rig, web) = (Rig::new("3.6").await, Web::plain().await);
    add(&rig, "all", &web.origin, json!({"token": "outer"})).await;
    add(&rig, "team", &web.url("/team"), json!({"token": "inner"})).await;
    let named = json!({"repository": {"name": "all", "path": "team/absent"}});
    for (source, token) in [(at(&web.url("/team/absent")), "Bearer inner"), (named, "Bearer outer")]
    {
        refusal(&rig, source).await.is(Code::NotFound, "FILE_NOT_FOUND");
        assert_eq!(web.visits().pop().unwrap().authorization.as_deref(), Some(token));
    }
}

#[tokio::test]
async fn a_download_that_is_too_large_wrong_or_cut_is_refused_with_its_cause() {
    let rig = Rig::with_flags("3.6", &["--max-download-mib", "1"]).await;
    let web = Web::plain().await;
    add(&rig, "team", &web.origin, json!({})).await;
    let too_large = (Code::ResourceExhausted, "LIMIT_EXCEEDED", "1 MiB");
    let refused = |cause| (Code::FailedPrecondition, "REPOSITORY_REFUSED", cause);
    let unreachable = |cause| (Code::Unavailable, "REPOSITORY_UNREACHABLE", cause);
    for (page, (code, reason, cause)) in [
        (Page::Stalled("HTTP/1.1 200 OK\r\ncontent-length: 1048577\r\n\r\n"), too_large),
        (Page::Endless(100_000), too_large),
        (Page::Cut("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\nname: x"), unreachable("end of")),
        (Page::Status(502), unreachable("502")),
        (Page::Status(206), refused("206")),
        (Page::Cut("SSH-2.0-OpenSSH\r\n\r\n"), refused("HTTP")),
        (Page::Redirect("file".into()), refused("more than 10 times")),
        (Page::Redirect("file:///bundle.yaml".into()), refused("http://")),
    ] {
        let url = web.serve("/file", page);
        refusal(&rig, at(&url)).await.is(code, reason).mentions(&[&url, cause]);
    }

    let url = web.file("/file", BUNDLE);
    let pinned = |content| json!({"url": {"url": url, "sha256": sha256(content)}});
    let refusal = refusal(&rig, pinned("other")).await;
    refusal.is(Code::InvalidArgument, "DIGEST_MISMATCH").mentions(&[&sha256(BUNDLE)]);
    rig.succeed("Install", install("shop", pinned(BUNDLE))).await;
}

#[tokio::test]
async fn a_download_that_stalls_or_trickles_ends_at_its_deadline() {
    let stalled = Page::Stalled("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\nname: x");
    for (flag, page, cause) in [
        ("--download-idle-timeout", stalled, "nothing came for 3s"),
        ("--download-timeout", Page::Endless(1), "longer than 3s"),
    ] {
        let (rig, web) = (Rig::with_flags("3.6", &[flag, "3s"]).await, Web::plain().await);
        add(&rig, "team", &web.origin, json!({})).await;
        let refusal = refusal(&rig, at(&web.serve("/file", page))).await;
        refusal.is(Code::Unavailable, "REPOSITORY_UNREACHABLE").mentions(&[cause]);
    }
}

#[tokio::test]
async fn passwords_and_queries_stay_out_of_logs_errors_events_and_files() {
    let (sandbox, web) = (Sandbox::start("3.6").await, Web::secure().await);
    let juju_data = ["--juju-data", sandbox.juju_data().to_str().unwrap()];
    let rig = Rig { server: Server::start_logging("trace", &juju_data).await, sandbox };
    let mut said = vec![add(&rig, "team", &web.url("/team"), guard(&web)).await.to_string()];

    let signed = format!("/team/file?token={PASSWORD}");
    let with_login = web.url("/team/file").replace("://", &format!("://bob:{PASSWORD}@"));
    for page in [
        Page::Status(500),
        Page::Redirect(format!("/elsewhere?token={PASSWORD}")),
        Page::Redirect(with_login.clone()),
        Page::File(b"applications: [".into()),
    ] {
        said.push(format!("{:?}", refusal(&rig, at(&web.serve(&signed, page))).await));
    }
    said.push(format!("{:?}", refusal(&rig, at(&with_login)).await));
    let installed = rig.start("Install", install("shop", at(&web.file(&signed, BUNDLE)))).await;
    let installed = installed.end().await;
    installed.success();
    said.push(json!(installed.events).to_string());

    web.require("Bearer another");
    let checked = rig.start("SyncRepositories", json!({})).await.end().await;
    checked.failure(Code::FailedPrecondition, "REPOSITORY_UNHEALTHY");
    said.push(json!(checked.events).to_string());
    for rpc in ["ListRepositories", "ListOperations", "ListInstances"] {
        said.push(rig.call(rpc, json!({})).await.to_string());
    }
    said.push(rig.log());
    for file in fs::read_dir(rig.state_dir()).unwrap() {
        said.push(String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned());
    }
    for secret in [PASSWORD, &basic_header()["Basic ".len()..]] {
        let leak = said.iter().flat_map(|text| text.lines()).find(|line| line.contains(secret));
        assert_eq!(leak, None);
    }
}
