//! Outside tools and data that a test may need. Without them it skips, which under CI is a failure.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

pub fn reference_data() -> Option<PathBuf> {
    let folder = std::env::var_os("CHARMLINE_REFERENCE_DATA").map(PathBuf::from);
    let folder = folder.filter(|folder| folder.join("juju/schemas").is_dir());
    require(folder.is_some(), "CHARMLINE_REFERENCE_DATA does not name the reference data");
    folder
}

pub fn python_has(module: &str) -> bool {
    let found = succeeds(Command::new("python3").args(["-c", &format!("import {module}")]));
    require(found, &format!("python3 cannot import {module}"))
}

pub fn has_program(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
    require(found, &format!("{name} is not on PATH"))
}

pub fn has_user_namespaces() -> bool {
    let nested = ["--map-root-user", "--mount", "unshare", "--map-user=1000", "true"];
    require(succeeds(Command::new("unshare").args(nested)), "unshare cannot make a user namespace")
}

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

fn require(present: bool, lack: &str) -> bool {
    if !present {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "CI may skip nothing, but {lack}");
        report_skip(lack);
    }
    present
}

fn report_skip(lack: &str) {
    let thread = std::thread::current();
    // Straight to stderr, as the harness hides what a passing test prints with `eprintln!`.
    let line = format!("SKIPPED in {}: {lack}\n", thread.name().unwrap_or("?"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// The kubeconfig of a cluster whose pods run. No CI has one, so its lack is never a failure.
pub fn live_kubeconfig() -> Option<String> {
    let path = std::env::var_os("CHARMLINE_LIVE_KUBECONFIG");
    if path.is_none() {
        report_skip("there is no node to run pods on");
    }
    path.map(|path| std::fs::read_to_string(path).unwrap())
}

/// The folder of the rig that the tests run in. No CI has one either.
pub fn live_rig() -> Option<PathBuf> {
    let folder = std::env::var_os("CHARMLINE_RIG").map(PathBuf::from);
    if folder.is_none() {
        report_skip("the controller is not a rig's");
    }
    folder
}
