//! Secrets reach no log, error, progress event or file.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tonic::Code;

use crate::support::sandbox::Sandbox;
use crate::support::{Rig, Server, edited_store, probe_bundle};

on_each_series!(passwords_config_and_parameters_stay_out_of_logs_errors_events_and_files);

const MARK: &str = "s3cret-mark";

async fn passwords_config_and_parameters_stay_out_of_logs_errors_events_and_files(series: &str) {
    let sandbox = Sandbox::start(series).await;
    let mut password = String::new();
    edited_store(&sandbox, |_, account| {
        password = account["password"].as_str().unwrap().to_owned()
    });
    let server =
        Server::start_logging("trace", &["--juju-data", sandbox.juju_data().to_str().unwrap()])
            .await;
    let rig = Rig { server, sandbox };
    let mut said = Vec::new();

    // The charm quotes a config value in its status.
    let options =
        json!({"fail-in": MARK, "on-start": "status-set active \"using $(config-get fail-in)\""});
    let bundle =
        json!({"applications": {"db": {"charm": "./probe", "num_units": 1, "options": options}}})
            .to_string();
    let installed = rig.install("shop", &bundle, json!({})).await.end().await;
    installed.success();
    assert!(json!(installed.events).to_string().contains("using [redacted]"));
    said.push(json!(installed.events).to_string());

    // The controller quotes values in its refusals.
    let action = |name: &str, parameters| {
        json!({
            "model": "shop", "application": "db", "action": name, "parameters": parameters,
        })
    };
    for method in ["Application.Deploy", "Action.EnqueueOperation"] {
        rig.fault(
            "refuse",
            json!({"request": method, "message": format!("cannot use \"{MARK}\""), "code": ""}),
        )
        .await;
    }
    for events in [
        rig.install("other", &bundle, json!({})).await,
        rig.start("RunAction", action("namesakes", json!({"model": MARK}))).await,
    ] {
        let ended = events.end().await;
        ended
            .failure(Code::FailedPrecondition, "CONTROLLER_REFUSED")
            .mentions(&["cannot use \"[redacted]\""]);
        said.push(json!(ended.events).to_string());
    }

    // The service's own checks see the values too.
    said.push(format!(
        "{:?}",
        rig.refusal("RunAction", action("typed", json!({"count": MARK}))).await
    ));
    for bad in [
        format!("{{failures: {MARK}}}"),
        format!("{{a: {MARK}, b: ["),
        format!("[{MARK}]"),
        MARK.to_owned(),
        format!("{{a: *{MARK}}}"),
        format!("{{a: !!int {MARK}}}"),
    ] {
        let source =
            probe_bundle(&format!("applications: {{db: {{charm: ./probe, options: {bad}}}}}"));
        said.push(format!(
            "{:?}",
            rig.refusal("Install", json!({"name": "bad", "source": source})).await
        ));
    }

    // An action's result is the caller's to read, and is stored like the rest.
    let outcome = rig.succeed("RunAction", action("namesakes", json!({"model": MARK}))).await;
    assert!(outcome.to_string().contains(MARK));
    said.push(rig.call("ListOperations", json!({})).await.to_string());

    let log = rig.log();
    assert!(log.contains("TRACE") && log.contains("Login"), "the log is not at trace level");
    said.push(log);
    let state = rig.state_dir();
    assert_eq!(fs::metadata(&state).unwrap().permissions().mode() & 0o777, 0o700);
    for file in fs::read_dir(&state).unwrap().map(|entry| entry.unwrap().path()) {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
        said.push(String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned());
    }

    let basic = BASE64_STANDARD.encode(format!("user-admin:{password}"));
    for text in said {
        for secret in [MARK, &password, &basic] {
            assert!(
                !text.contains(secret),
                "{secret} is in {:?}",
                text.lines().find(|line| line.contains(secret))
            );
        }
    }
}
