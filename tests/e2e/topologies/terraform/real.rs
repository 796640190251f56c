//! Real OpenTofu and real providers, run by `scripts/test --terraform`.
//!
//! Only the AWS provider is ever applied, and only against moto on loopback. The others would try
//! to log in, so they are only validated, which calls nothing.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};

use super::{ENDPOINT, Site, request, server_with, workers};
use crate::support::{assert_mentions, eventually, has_program, in_time};

/// Providers come from the mirror alone, and a request for any other host meets a closed port.
fn offline_environment(folder: &Path, url: &str) -> BTreeMap<&'static str, String> {
    let path = env::var_os("PATH").unwrap();
    let programs = env::split_paths(&path).find(|it| it.join("tofu").is_file()).unwrap();
    let (mirror, config) = (programs.with_file_name("mirror"), folder.join("tofurc"));
    let installation =
        format!("provider_installation {{\n filesystem_mirror {{ path = {mirror:?} }}\n}}");
    fs::write(&config, format!("disable_checkpoint = true\n{installation}\n")).unwrap();
    let variables = [
        ("TF_CLI_CONFIG_FILE", config.to_str().unwrap()),
        ("TF_IN_AUTOMATION", "1"),
        ("CHECKPOINT_DISABLE", "1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", url),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("HTTP_PROXY", ENDPOINT),
        ("HTTPS_PROXY", ENDPOINT),
        ("NO_PROXY", "127.0.0.1"),
        ("no_proxy", "127.0.0.1"),
    ];
    variables.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

struct Moto {
    address: String,
    _process: Child,
}

impl Moto {
    async fn start() -> Self {
        let free = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
        let _process = Command::new("moto_server")
            .args(["-H", "127.0.0.1", "-p", &free.port().to_string()])
            .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        eventually("moto to listen", async || TcpStream::connect(free).await.is_ok()).await;
        Self { address: free.to_string(), _process }
    }

    async fn describe_instances(&self) -> String {
        let body = "Action=DescribeInstances&Version=2016-11-15";
        let request = format!(
            "POST / HTTP/1.0\r\nHost: {}\r\nContent-Length: {}\r\n\
             Content-Type: application/x-www-form-urlencoded\r\n\
             Authorization: AWS4-HMAC-SHA256 Credential=dummy/20200101/eu-west-2/ec2/aws4_request, \
             SignedHeaders=host, Signature=0\r\n\r\n{body}",
            self.address,
            body.len()
        );
        let (mut stream, mut reply) =
            (TcpStream::connect(&self.address).await.unwrap(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        in_time("moto's reply", stream.read_to_string(&mut reply)).await.unwrap();
        reply
    }

    async fn count(&self, state: &str) -> usize {
        self.describe_instances().await.matches(&format!("<name>{state}</name>")).count()
    }
}

async fn site_on(moto: &Moto, folder: &TempDir, more: &[(&'static str, &str)]) -> Site {
    let url = format!("http://{}", moto.address);
    let provider = json!({
        "max_retries": 1,
        "skip_metadata_api_check": true,
        "skip_credentials_validation": true,
        "skip_requesting_account_id": true,
        "endpoints": {"ec2": url, "sts": url, "iam": url},
    });
    let mut environment = offline_environment(folder.path(), &url);
    environment.extend(more.iter().map(|&(name, value)| (name, value.to_owned())));
    Site::new(json!({
        "executable": "tofu",
        "environment": environment,
        "clouds": {"ec2": {"provider": provider}},
    }))
    .await
}

/// A run may outlast the usual patience, so this waits for each event instead of for the end.
async fn succeed(site: &Site, rpc: &str, request: Value) -> Value {
    let mut events = site.start(rpc, request).await;
    while events.next().await.unwrap().unwrap()["outcome"].is_null() {}
    events.end().await.success()
}

#[tokio::test]
#[ignore = "run by scripts/test --terraform"]
async fn machines_are_created_scaled_and_destroyed() {
    if !has_program("tofu") || !has_program("moto_server") {
        return;
    }
    let (moto, folder) = (Moto::start().await, TempDir::new().unwrap());
    let site = site_on(&moto, &folder, &[]).await;
    let inputs = json!({"tags": {"Name": "cost$", "${path.cwd}": "${1 + 1} $${2} %{ if true }"}});

    let outcome = succeed(&site, "DeployTopology", workers("shop", 1, inputs.clone())).await;
    let address =
        outcome["deploy_topology"]["topology"]["outputs"]["addresses"][0].as_str().unwrap();
    let first = site.machines("shop").await;
    assert_mentions(
        &moto.describe_instances().await,
        &[&first[0], address, ">cost$1<", ">${path.cwd}<", ">${1 + 1} $${2} %{ if true }<"],
    );
    assert_eq!(moto.count("running").await, 1);

    site.scale("shop", &["1", "7"]);
    succeed(&site, "UpdateTopology", workers("shop", 3, inputs)).await;
    assert_mentions(&moto.describe_instances().await, &[">cost$2<", ">cost$7<"]);
    assert_eq!((moto.count("running").await, moto.count("terminated").await), (3, 0));

    fs::remove_dir_all(site.work("shop")).unwrap();
    succeed(&site, "UndeployTopology", json!({"name": "shop"})).await;
    assert_eq!((moto.count("running").await, moto.count("terminated").await), (0, 3));
}

#[tokio::test]
#[ignore = "run by scripts/test --terraform"]
async fn a_machine_that_was_complete_outlives_a_killed_server_and_its_folder() {
    if !has_program("tofu") || !has_program("moto_server") {
        return;
    }
    let (moto, folder) = (Moto::start().await, TempDir::new().unwrap());
    let mut site = site_on(&moto, &folder, &[("TF_CLI_ARGS_apply", "-parallelism=1")]).await;
    let mut events = site.start("DeployTopology", workers("shop", 2, json!({}))).await;
    let first = loop {
        let event = events.next().await.unwrap().unwrap().to_string();
        if let Some((_, rest)) = event.split_once("[id=") {
            break rest.split(']').next().unwrap().to_owned();
        }
    };
    site.server.stop(Signal::KILL).await;
    fs::remove_dir_all(site.work("shop")).unwrap();
    site.server.restart().await;

    let mut events = site.watch(&events.id, 0).await;
    while events.next().await.unwrap().unwrap()["outcome"].is_null() {}
    events.end().await.success();
    let machines = site.machines("shop").await;
    assert!(machines.len() == 2 && machines.contains(&first), "{first} is not in {machines:?}");
    succeed(&site, "UndeployTopology", json!({"name": "shop"})).await;
    assert_eq!(moto.count("terminated").await, 2);
}

#[tokio::test]
#[ignore = "run by scripts/test --terraform"]
async fn the_translation_is_valid_for_all_five_clouds() {
    if !has_program("tofu") {
        return;
    }
    let (server, _config) = server_with(json!({}), &[]).await;
    let translation = server.call("TranslateTopology", all_clouds()).await;
    let folder = TempDir::new().unwrap();
    for (path, text) in translation["files"].as_object().unwrap() {
        let Some(name) = path.strip_prefix("terraform/") else { continue };
        fs::write(folder.path().join(name), text.as_str().unwrap()).unwrap();
    }
    assert!(folder.path().join("main.tf.json").is_file());
    fs::write(folder.path().join("windows-admin-password"), "Not-a-real-one-1").unwrap();
    for command in ["init", "validate"] {
        let mut tofu = Command::new("tofu");
        tofu.args([command, "-no-color"]).current_dir(&folder).kill_on_drop(true);
        tofu.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("HOME", folder.path());
        let output =
            tofu.envs(offline_environment(folder.path(), ENDPOINT)).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

/// A request with a node for each way in which a cloud's resources can be put together.
fn all_clouds() -> Value {
    let key = [b"\0\0\0\x0bssh-ed25519\0\0\0\x20".as_slice(), &[7; 32]].concat();
    let key = format!("ssh-ed25519 {}", BASE64_STANDARD.encode(key));
    let machines = include_str!("machines.json").replace("KEY", &key);
    let machines: BTreeMap<String, (String, Value)> = serde_json::from_str(&machines).unwrap();
    let (mut types, mut nodes) = (json!({}), json!({}));
    for (name, (cloud, inputs)) in machines {
        let kind = format!("test.{cloud}.Compute");
        types[&kind] = json!({
            "derived_from": "tosca.nodes.MiCADO.Compute",
            "interfaces": {"Terraform": {"type": "tosca.interfaces.MiCADO.Terraform"}},
        });
        nodes[name] =
            json!({"type": kind, "interfaces": {"Terraform": {"create": {"inputs": inputs}}}});
    }
    let mut request = request("shop", json!({"node_templates": nodes}));
    let text = &mut request["template"]["yaml"];
    let mut template: Value = serde_json::from_str(text.as_str().unwrap()).unwrap();
    template["node_types"] = types;
    *text = template.to_string().into();
    request
}
