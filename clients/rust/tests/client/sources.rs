use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::SystemTime;

use charmline_client::Settings;
use charmline_client::proto::source::Kind;
use charmline_client::proto::{GetArtifactRequest, InspectRequest};

use crate::proxy::Proxy;
use crate::server::{Server, in_project, install_probe, run};

#[tokio::test]
async fn large_content_is_sent_once() {
    let server = Server::start();
    let proxy = Proxy::new(&server.address, None);
    let client = Settings::new().address(proxy.on_tcp().await).connect().await.unwrap();
    let content = vec![7; 5 << 20];
    let sha256 = client.upload_bytes(content.clone()).await.unwrap();
    assert_eq!(client.upload_bytes(content).await.unwrap(), sha256);
    assert_eq!(proxy.sent().len() >> 20, 5);
    let stored = client.artifacts().get_artifact(GetArtifactRequest { sha256 }).await.unwrap();
    assert_eq!(stored.into_inner().artifact.unwrap().size, 5 << 20);
}

#[tokio::test]
async fn a_folder_keeps_its_links_and_loses_its_times_and_clutter() {
    let server = Server::start();
    let (client, folder) = (server.client().await, tempfile::tempdir().unwrap());
    let charm = folder.path();
    for entry in fs::read_dir(in_project("tests/charms/probe")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), charm.join(entry.file_name())).unwrap();
    }
    symlink("dispatch", charm.join("link")).unwrap();
    let before = client.upload(charm).await.unwrap();

    File::open(charm.join("dispatch")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs::create_dir(charm.join(".git")).unwrap();
    fs::write(charm.join(".git/HEAD"), "").unwrap();
    assert_eq!(client.upload(charm).await.unwrap(), before);

    install_probe(&client, charm).await;
    let script = "test -x dispatch && test ! -x config.yaml && readlink link";
    assert_eq!(run(&client, script).result().await.unwrap().tasks[0].stdout.trim(), "dispatch");
}

#[tokio::test]
async fn jujuignore_is_followed_in_a_charm_wherever_it_lies() {
    let server = Server::start();
    let (client, cases) =
        (server.client().await, fs::read(in_project("tests/charms/jujuignore.json")).unwrap());
    let cases: HashMap<String, Vec<String>> = serde_json::from_slice(&cases).unwrap();
    for prefix in ["", "build/charm"] {
        let upload = async |lists: &[&str], rules: String| {
            let folder = tempfile::tempdir().unwrap();
            let charm = folder.path().join(prefix);
            for path in lists.iter().flat_map(|&list| &cases[list]).map(|name| charm.join(name)) {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, "").unwrap();
            }
            fs::write(charm.join(".jujuignore"), format!("\u{feff}{rules}")).unwrap();
            client.upload(folder.path()).await
        };
        let clean = upload(&["kept"], String::new()).await.unwrap();
        assert_eq!(
            upload(&["kept", "left_out"], cases["rules"].join("\r\n")).await.unwrap(),
            clean
        );
        assert_ne!(upload(&["kept", "left_out"], String::new()).await.unwrap(), clean);
        for pattern in &cases["unreadable"] {
            let refusal = upload(&["kept"], format!("\n{pattern}")).await.unwrap_err();
            assert!(refusal.message().contains(".jujuignore, line 2"), "{refusal}");
        }
    }
}

#[tokio::test]
async fn overlays_reach_the_server() {
    let server = Server::start();
    let (client, shop) = (server.client().await, in_project("examples/shop"));
    let source = client.source(&shop, &[&shop.join("busy.yaml")]).await.unwrap();
    let request = InspectRequest { source: Some(source), ..Default::default() };
    let inspection = client.connector().inspect(request).await.unwrap().into_inner();
    assert!(format!("{inspection:?}").contains("90000"), "{inspection:?}");
}

#[tokio::test]
async fn names_become_sources_or_clear_errors() {
    let server = Server::start();
    let client = server.client().await;
    let kind = async |what| client.source(what, &[]).await.unwrap().kind.unwrap();
    assert!(matches!(kind("ch:db").await, Kind::Charmhub(charm) if charm.name == "db"));
    assert!(matches!(kind("https://127.0.0.1/a.zip").await, Kind::Url(_)));
    let file = kind("repo:ours/a/b.zip").await;
    assert!(
        matches!(file, Kind::Repository(file) if file.name == "ours" && file.path == "a/b.zip")
    );

    let empty = tempfile::tempdir().unwrap();
    for (what, remedy) in [
        ("repo:ours", "repo:NAME/PATH"),
        ("absent.zip", "cannot read absent.zip"),
        (empty.path().to_str().unwrap(), "charmcraft pack"),
    ] {
        let error = client.source(what, &[]).await.unwrap_err();
        assert!(error.message().contains(remedy), "{error}");
    }
}
