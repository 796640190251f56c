//! The server's configuration file and environment.

mod declared;

use std::fs;
use std::process::Output;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Page, Server, Web, assert_mentions, charmline, in_time};

/// A folder for `charmline.yaml` and the files that it names.
pub struct Setup(TempDir);

impl Setup {
    pub fn new(config: impl AsRef<[u8]>) -> Self {
        Self(TempDir::new().unwrap()).with("charmline.yaml", config)
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.0.path().join(name), content).unwrap();
        self
    }

    pub fn file(&self) -> String {
        self.0.path().join("charmline.yaml").display().to_string()
    }

    pub async fn serve(&self) -> Server {
        Server::start(&["--config", &self.file()]).await
    }

    /// What a server says as it refuses to start.
    pub async fn refusal(&self, environment: &[(&str, &str)]) -> String {
        let mut serve = charmline();
        serve.args(["serve", "--listen", "127.0.0.1:0", "--config", &self.file(), "--state-dir"]);
        serve.arg(self.0.path().join("state")).envs(environment.iter().copied());
        let Output { status, stderr, .. } = in_time("an exit", serve.output()).await.unwrap();
        let said = String::from_utf8(stderr).unwrap();
        assert_eq!(status.code(), Some(1), "{said}");
        said
    }
}

/// Makes a web server answer a login as an API server does, and gives a kubeconfig for it.
pub fn kubeconfig_for(web: &Web, token: &str) -> Value {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let review = json!({"metadata": {}, "status": {"userInfo": {"username": "robot"}}}).to_string();
    web.serve("/apis/authentication.k8s.io/v1/selfsubjectreviews?", Page::File(review.into()));
    let authority = BASE64_STANDARD.encode(&web.ca_certificate);
    json!({
        "contexts": [{"name": "web", "context": {"cluster": "web", "user": "robot"}}],
        "clusters": [{"name": "web", "cluster": {"server": web.origin, "certificate-authority-data": authority}}],
        "users": [{"name": "robot", "user": {"token": token}}],
    })
}

async fn names(server: &Server, rpc: &str, list: &str) -> Vec<String> {
    let (mut names, mut token) = (Vec::new(), json!(""));
    loop {
        let mut page = server.call(rpc, json!({"page_size": 1, "page_token": token})).await;
        let listed = page[list].as_array().unwrap().iter();
        names.extend(listed.map(|it| it["name"].as_str().unwrap().to_owned()));
        token = page["next_page_token"].take();
        if token == "" {
            return names;
        }
    }
}

#[tokio::test]
async fn the_layers_count_in_order_and_others_variables_are_left_alone() {
    let kubeconfig = |port: u16| {
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "insecure-skip-tls-verify": true});
        json!({"contexts": [{"name": "a", "context": {"cluster": "a"}}], "clusters": [{"name": "a", "cluster": cluster}]})
            .to_string()
    };
    let setup = Setup::new("kubeconfig: one\nstate_dir: unused\n");
    let setup =
        setup.with("one", kubeconfig(1)).with("two", kubeconfig(2)).with("three", kubeconfig(3));
    let [two, three] = ["two", "three"].map(|name| setup.0.path().join(name).display().to_string());
    let file = setup.file();
    let pod = [
        ("CHARMLINE_CONFIG", file.as_str()),
        ("CHARMLINE_PORT", "tcp://127.0.0.1:1"),
        ("CHARMLINE_SERVICE_HOST", "127.0.0.1"),
        ("CHARMLINE_SERVER", "127.0.0.1:1"),
        ("CHARMLINE_TOKEN", "the client's"),
    ];
    let with_variable = [&pod[..], &[("CHARMLINE_KUBECONFIG", &two)]].concat();
    for (environment, flags, port) in [
        (&pod[..], &[][..], 1),
        (&with_variable, &[], 2),
        (&with_variable, &["--kubeconfig", &three], 3),
    ] {
        let server = Server::start_with(environment, flags).await;
        let cluster = server.call("GetCluster", json!({})).await;
        assert_eq!(cluster["cluster"]["endpoint"], format!("https://127.0.0.1:{port}"));
    }
    assert!(!setup.0.path().join("unused").exists());
}

#[tokio::test]
async fn files_are_read_as_windows_saves_them() {
    let web = Web::plain().await;
    web.require("Bearer 007");
    let config = format!("repositories:\n- name: a\n  url: {}\n  token_file: token\n", web.origin);
    let savers: [fn(String) -> Vec<u8>; 3] = [
        String::into_bytes,
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for encode in savers {
        let save = |text: &str| encode(format!("\u{feff}{}", text.replace('\n', "\r\n")));
        let server = Setup::new(save(&config)).with("token", save("007\n")).serve().await;
        let checked = server.succeed("SyncRepositories", json!({})).await;
        assert_eq!(checked["sync_repositories"]["checks"][0]["name"], "a");
    }
}

#[tokio::test]
async fn a_mistake_stops_the_start_and_says_where_it_is() {
    let entry = "name: a, endpoints: ['127.0.0.1:1'], user: u";
    let controller = |more: &str| format!("controllers: [{{{entry}, {more}}}]");
    let twice = |more: &str| format!("controllers: [&a {{{entry}, password: p, {more}}}, *a]");
    let cases: [(String, &[&str]); 12] = [
        ("\nhartbeat_interval: 1s".into(), &["charmline.yaml", "`heartbeat_interval`", "line 2"]),
        ("artifact_grace: 5".into(), &["artifact_grace", "30s"]),
        (controller("pasword: p"), &["controllers[0]", "`pasword`", "is `password`", "line 1"]),
        (controller("password: p, password_file: p"), &["controllers: a:", "keep one"]),
        (controller("password_file: absent"), &["`password_file`", "No such file"]),
        (controller("client_id: i"), &["`user` and `password`"]),
        (controller("password: p, ca_certificate: ca.pem"), &["`ca_certificate`", "PEM"]),
        (twice(""), &["a is declared twice"]),
        (twice("default: yes"), &["more than one"]),
        ("clusters: [{name: a, context: b}]".into(), &["clusters: a:", "`service_account_dir`"]),
        ("clusters: [{name: a, kubeconfig: absent}]".into(), &["cluster a", "absent"]),
        ("repositories: [{name: a, url: 'ftp://127.0.0.1'}]".into(), &["`url`", "https://"]),
    ];
    for (config, words) in cases {
        assert_mentions(&Setup::new(config).refusal(&[]).await, words);
    }
    let said = Setup::new("").refusal(&[("CHARMLINE_MAX_DOWNLOAD_MIB", "0")]).await;
    assert_mentions(&said, &["CHARMLINE_MAX_DOWNLOAD_MIB", "1..=8192"]);
}
