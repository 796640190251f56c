//! Where credentials come from, which are refused, and that none comes back.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use testing::certificates::{Pair, parameters};
use tonic::Code;

use super::{PUT_CREDENTIAL, SECRETS, Site};
use crate::support::sandbox::Sandbox;
use crate::support::{Rig, Server, assert_mentions, charmline, in_time, merged};

const FILES: [&str; 3] = ["certificate-authority", "client-certificate", "client-key"];

/// The administrator's kubeconfig with these changes to its cluster and its user.
fn kubeconfig(site: &Site, cluster: Value, user: Value) -> String {
    let mut file = site.kube.kubeconfig_json();
    for (entry, changes) in [("/clusters/0/cluster", cluster), ("/users/0/user", user)] {
        let entry = file.pointer_mut(entry).unwrap();
        *entry = merged(entry.take(), changes);
    }
    serde_yaml::to_string(&file).unwrap()
}

/// Writes a kubeconfig that names files beside it, and gives its path.
fn kubeconfig_with_files(site: &Site, folder: &TempDir) -> String {
    let [authority, certificate, key] = FILES.map(|key| {
        fs::write(folder.path().join(key), site.pem(key)).unwrap();
        json!({key: key, format!("{key}-data"): null})
    });
    let path = folder.path().join("config");
    fs::write(&path, kubeconfig(site, authority, merged(certificate, key))).unwrap();
    path.display().to_string()
}

fn other_authority() -> String {
    rcgen::generate_simple_self_signed(["other".to_owned()]).unwrap().cert.pem()
}

#[tokio::test]
async fn a_callers_plugins_files_and_proxies_are_refused_and_never_used() {
    let (site, server, folder) = (site!(), Server::start(&[]).await, TempDir::new().unwrap());
    let ran = folder.path().join("ran");
    let exec = json!({"command": "touch", "args": [ran]});
    let refusal = async |kubeconfig: String| {
        let request = site.request(json!({"kubeconfig": kubeconfig, "readiness_only": true}));
        let refusal = server.refusal("AddCluster", request).await;
        assert_eq!(refusal.field.as_deref(), Some("kubeconfig"), "{refusal:?}");
        refusal
    };
    for (key, value, remedy) in [
        ("exec", exec, "`token`"),
        ("auth-provider", json!({"name": "gcp"}), "`client-certificate-data`"),
        ("as", json!("someone"), "`token`"),
        ("tokenFile", json!(ran), "--flatten"),
    ] {
        let text = kubeconfig(&site, json!({}), json!({key: value}));
        refusal(text).await.mentions(&[&format!("`{key}`"), remedy]);
    }
    let proxied = kubeconfig(&site, json!({"proxy-url": "http://127.0.0.1:0"}), json!({}));
    refusal(proxied).await.mentions(&["`proxy-url`"]);
    let with_files = fs::read_to_string(kubeconfig_with_files(&site, &folder)).unwrap();
    refusal(with_files).await.mentions(&["`certificate-authority`", "reads no file"]);
    assert!(!ran.exists());

    let request = site.request(json!({"context": "absent"}));
    server.refusal("AddCluster", request).await.mentions(&["\"absent\"", "it has: kube-rig"]);
}

#[tokio::test]
async fn an_endpoint_must_be_https_and_answer_and_the_credential_must_log_in() {
    let (site, server) = (site!(), Server::start(&[]).await);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let invalid = (Code::InvalidArgument, "INVALID_FIELD");
    let denied = (Code::FailedPrecondition, "CLUSTER_LOGIN_FAILED");
    let at = |endpoint: &str| json!({"endpoint": endpoint, "token": "t"});
    let stranger = rcgen::KeyPair::generate().unwrap().serialize_pem();
    let certificate = site.pem("client-certificate");
    for (login, (code, reason), says) in [
        (at(""), invalid, "https URL"),
        (at(&closed.to_string()), invalid, "https URL"),
        (at(&format!("http://{closed}")), invalid, "https URL"),
        (at(&format!("https://{closed}")), (Code::Unavailable, "CLUSTER_UNREACHABLE"), "reach"),
        (json!({}), invalid, "no credential"),
        (json!({"client_certificate": certificate}), invalid, "give both"),
        (json!({"client_certificate": certificate, "client_key": stranger}), invalid, "key"),
        (json!({"token": "a\nb"}), invalid, "line break"),
        (json!({"token": "t", "ca_certificate": "x"}), invalid, "PEM"),
        (json!({"token": "t", "skip_tls_verify": true}), invalid, "keep one"),
        (json!({"token": "wrong"}), denied, "401"),
        (json!({"user": "admin", "password": "p"}), denied, "anonymous"),
        (json!({"token": "t", "ca_certificate": other_authority()}), denied, "CA certificates"),
    ] {
        let refusal = server.refusal("AddCluster", site.request_as(login)).await;
        refusal.is(code, reason).mentions(&[says]);
    }
    assert_eq!(server.call("ListClusters", json!({})).await["clusters"], json!([]));

    let token = site.powerless_token().await;
    let unverified = json!({"token": token, "ca_certificate": "", "skip_tls_verify": true});
    server.succeed("AddCluster", site.request_as(unverified)).await;
}

#[tokio::test]
async fn the_client_key_is_kept_and_each_authority_stays_a_block_of_its_own() {
    let (site, mut rig) = (site!(), Rig::new("3.6").await);
    let authorities = [other_authority(), site.pem("certificate-authority")];
    let bundle = BASE64_STANDARD.encode(authorities.concat().replace('\n', "\r\n"));
    let text = kubeconfig(&site, json!({"certificate-authority-data": bundle}), json!({}));
    rig.succeed("AddCluster", site.request(json!({"kubeconfig": text}))).await;
    assert_eq!(site.cloud(&rig).await.unwrap()["ca-certificates"], json!(authorities));

    rig.server.crash_and_restart().await;
    assert_eq!(rig.call("CheckCluster", site.named()).await["user"], "admin");
}

#[tokio::test]
async fn the_command_line_sends_the_files_that_its_user_names() {
    let (site, server, folder) = (site!(), Server::start(&[]).await, TempDir::new().unwrap());
    let add = ["cluster", "add", &site.name, "--readiness-only"];
    let path = kubeconfig_with_files(&site, &folder);
    server.cli_ok(&[&add[..], &["--kubeconfig", &path]].concat()).await;
    assert_mentions(&server.cli_ok(&["cluster", "check"]).await, &["admin", "v1."]);

    let file = |name| folder.path().join(name).display().to_string();
    fs::write(file("token"), site.powerless_token().await + "\r\n").unwrap();
    let (endpoint, authority, token) = (site.endpoint(), file(FILES[0]), file("token"));
    let fields = ["--endpoint", &endpoint, "--ca-certificate", &authority, "--token-file", &token];
    server.cli_ok(&[&add[..], &fields].concat()).await;
    let checked = server.cli_ok(&["cluster", "check"]).await;
    assert_mentions(&checked, &["system:serviceaccount:", "not checked"]);
    for command in ["list", "get"] {
        assert_mentions(&server.cli_ok(&["cluster", command]).await, &[&site.name, &endpoint]);
    }
    assert_eq!(site.objects().await, []);
}

#[tokio::test]
async fn the_servers_own_credentials_are_sources_only_if_the_operator_says() {
    let (site, folder) = (site!(), TempDir::new().unwrap());
    let microk8s = kubeconfig_with_files(&site, &folder);
    let mount = |name, content: String| fs::write(folder.path().join(name), content).unwrap();
    mount("token", site.powerless_token().await);
    mount("ca.crt", site.pem("certificate-authority"));
    mount("namespace", "default".to_owned());
    let endpoint = site.endpoint();
    let port = endpoint.rsplit(':').next().unwrap();
    let pod = [("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", port)];

    for (source, flag, path, user) in [
        (
            "--in-cluster",
            "--service-account-dir",
            folder.path().to_str().unwrap(),
            "serviceaccount",
        ),
        ("--microk8s", "--microk8s-config", &microk8s, "admin"),
    ] {
        let add = ["cluster", "add", "here", "--readiness-only", source];
        let complaint = Server::start_with(&pod, &[]).await.cli_error(&add).await;
        assert_mentions(&complaint, &["LOCAL_CLUSTER_DISABLED", flag]);
        let server = Server::start_with(&pod, &[flag, path]).await;
        server.cli_ok(&add).await;
        assert_mentions(&server.cli_ok(&["cluster", "check", "here"]).await, &[user, &endpoint]);
    }
}

#[tokio::test]
async fn the_operators_kubeconfig_may_run_a_plugin_whose_output_stays_secret() {
    let (site, folder) = (site!(), TempDir::new().unwrap());
    let (path, token) = (folder.path().join("config"), site.powerless_token().await);
    let version = "client.authentication.k8s.io/v1";
    let output =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
    let write = |exit: u8| {
        let script = format!("echo '{output}'; exit {exit}");
        let exec = json!({"apiVersion": version, "command": "sh", "args": ["-c", script]});
        let user = json!({"exec": exec, "client-certificate-data": null, "client-key-data": null});
        fs::write(&path, kubeconfig(&site, json!({}), user)).unwrap();
    };
    write(0);
    let server = Server::start(&["--kubeconfig", path.to_str().unwrap()]).await;
    assert_mentions(&server.cli_ok(&["cluster", "check"]).await, &["system:serviceaccount:"]);

    write(1);
    let mut serve = charmline();
    serve
        .args(["serve", "--listen", "127.0.0.1:0", "--state-dir"])
        .arg(folder.path().join("state"));
    let failed = in_time("an exit", serve.arg("--kubeconfig").arg(&path).output()).await.unwrap();
    let complaint = String::from_utf8(failed.stderr).unwrap();
    assert!(complaint.contains("`exec`") && !complaint.contains(&token), "{complaint}");
}

#[tokio::test]
async fn credentials_reach_no_log_error_event_reply_or_file() {
    const MARK: &str = "s3cret-mark";
    let (site, sandbox) = (site!(), Sandbox::start("3.6").await);
    let flags = ["--juju-data", sandbox.juju_data().to_str().unwrap()];
    let rig = Rig { server: Server::start_logging("trace", &flags).await, sandbox };
    let added = rig.start("AddCluster", site.request(json!({}))).await.end().await;
    let account = added.success()["add_cluster"]["cluster"]["cloud"]["service_account"].take();
    let secret = site.kube.get(&format!("{SECRETS}/{}", account.as_str().unwrap())).await;
    let encoded = secret["data"]["token"].as_str().unwrap();
    let token = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();

    let quoting = json!({"request": PUT_CREDENTIAL, "message": format!("bad {token}"), "code": ""});
    rig.fault("refuse", quoting).await;
    let failed = rig.start("AddCluster", site.request(json!({}))).await.end().await;
    failed.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED").mentions(&["bad [redacted]"]);
    let mut said = vec![json!([added.events, failed.events]).to_string()];
    for request in [
        site.request(
            json!({"kubeconfig": format!("users:\n- user: {{token: {MARK}\nclusters: [")}),
        ),
        site.request(json!({"kubeconfig": kubeconfig(&site, json!({}), json!(MARK))})),
        site.request_as(json!({"token": MARK})),
        site.request_as(json!({"user": "u", "password": MARK})),
        site.request_as(json!({"client_certificate": MARK, "client_key": MARK})),
        site.request_as(json!({"endpoint": format!("https://u:{MARK}@localhost"), "token": "t"})),
    ] {
        said.push(format!("{:?}", rig.refusal("AddCluster", request).await));
    }
    for rpc in ["GetCluster", "ListClusters", "CheckCluster", "ListOperations"] {
        said.push(rig.call(rpc, json!({})).await.to_string());
    }
    said.push(rig.log());
    for file in fs::read_dir(rig.state_dir()).unwrap() {
        said.push(String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned());
    }

    let key = site.pem("client-key");
    let secrets =
        [MARK, &token, encoded, key.lines().nth(1).unwrap(), &BASE64_STANDARD.encode(&key)];
    for line in said.iter().flat_map(|text| text.lines()) {
        assert!(!secrets.iter().any(|secret| line.contains(secret)), "{line}");
    }
}

#[tokio::test]
async fn a_version_1_client_certificate_logs_in_to_a_server_whose_own_is_pinned() {
    let (site, folder) = (site!(), TempDir::new().unwrap());
    let read =
        |name| fs::read_to_string(site.kube.kubeconfig.with_file_name("pki").join(name)).unwrap();
    let mut admin = parameters("ops");
    admin.distinguished_name.push(rcgen::DnType::OrganizationName, "system:masters");
    let admin = Pair { certificate: read("ca.crt"), key: read("ca.key") }.issue_version_1(admin);
    let [authority, certificate, key] =
        [read("server.crt"), admin.certificate, admin.key].map(|pem| BASE64_STANDARD.encode(pem));
    let user = json!({"client-certificate-data": certificate, "client-key-data": key});
    let text = kubeconfig(&site, json!({"certificate-authority-data": authority}), user);
    let path = folder.path().join("config");
    fs::write(&path, &text).unwrap();

    let server = Server::start(&["--kubeconfig", path.to_str().unwrap()]).await;
    server.call("ListClusterServices", json!({"namespace": "default"})).await;
    let request = site.request(json!({"kubeconfig": text, "readiness_only": true}));
    Server::start(&[]).await.succeed("AddCluster", request).await;
}
