//! The manual's commands, run as they are written.

use std::fs;
use std::path::Path;

use tokio::process::Command;

use crate::support::{Server, assert_mentions, has_program, in_time, services};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(page: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(page)).unwrap()
}

fn shell_blocks(text: &str) -> Vec<String> {
    text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

async fn run_against_a_sandbox(script: &str) -> String {
    let server = Server::start(&["--sandbox"]).await;
    let binaries = Path::new(env!("CARGO_BIN_EXE_charmline")).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &script.replace("127.0.0.1:50051", &server.address)]);
    shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
    shell.env("CHARMLINE_SERVER", &server.address).current_dir(ROOT).kill_on_drop(true);
    let output = in_time("the page's commands", shell.output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn the_grpcurl_page_has_a_working_call_for_each_service() {
    let script = shell_blocks(
        read("docs/using/grpcurl-and-http.md").split("\n## curl and browsers\n").next().unwrap(),
    )
    .concat();
    for service in services() {
        assert_mentions(&script, &[&format!("call {service}/")]);
    }
    if has_program("grpcurl") {
        assert_mentions(
            &run_against_a_sandbox(&script).await,
            &[r#""orders": "60000""#, "storefront/1"],
        );
    }
}

/// Those that build it are run by `scripts/test-install`.
#[tokio::test]
async fn the_readmes_commands_work() {
    let mut blocks = shell_blocks(&read("README.md"));
    blocks.retain(|block| !block.contains("cargo "));
    if has_program("grpcurl") {
        let printed = run_against_a_sandbox(&blocks.concat()).await;
        assert_mentions(&printed, &["Installed shop", r#""orders": "60000""#]);
    }
}

#[tokio::test]
async fn every_link_leads_to_a_file_and_a_heading() {
    let output = Command::new(Path::new(ROOT).join("scripts/check-links")).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
