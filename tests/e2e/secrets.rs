//! Marked secrets, sent through every input, reach no log, error, progress event, trace, metric or file.

mod production;
mod requests;
mod settings;
mod trial;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;
use serde_json::json;

use self::trial::Trial;
use crate::support::{Collector, Probes};

on_each_series!(marked_secrets_stay_out_of_all_that_the_server_emits);

async fn marked_secrets_stay_out_of_all_that_the_server_emits(series: &str) {
    let collector = Collector::start();
    let flags = [&Probes::FLAGS[..], &["--otlp-endpoint", &collector.endpoint]].concat();
    let mut trial = Trial::start(series, &flags).await;

    settings::use_what_is_declared(&trial).await;
    requests::bundles_and_upgrades(&trial).await;
    requests::malformed_sources(&trial).await;
    requests::actions(&trial).await;
    requests::applications_and_registries(&trial).await;
    requests::models_and_user_secrets(&trial, series).await;
    requests::clouds_and_controllers(&trial).await;
    requests::clusters_and_repositories(&trial).await;
    requests::ssh_keys(&trial).await;

    trial.search("the operations", trial.call("ListOperations", json!({})).await.to_string());
    trial.search("the metrics", Probes::in_log(|| trial.log()).await.metrics().await);
    search_private_files(&trial, &trial.state_dir());
    // Which sends the last of its traces and its log.
    trial.rig.server.stop(Signal::TERM).await;
    let (log, traces) = (trial.log(), collector.text());
    assert!(log.contains("TRACE") && log.contains("Login"), "the log is not at trace level");
    assert!(traces.contains("RunAction"), "there are no traces");
    trial.search("the log", log);
    trial.search("the traces", traces);
    trial.assert_no_leak();
}

fn search_private_files(trial: &Trial, path: &Path) {
    let mode = fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
    match fs::read_dir(path) {
        Ok(entries) => entries.for_each(|it| search_private_files(trial, &it.unwrap().path())),
        Err(_) => trial.search(&path.display().to_string(), fs::read(path).unwrap()),
    }
}
