//! The file of calls and replies.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use serde_json::Value;

const OWNER_ONLY: u32 = 0o600;
const LOGIN_SECRETS: [&str; 5] =
    ["credentials", "token", "macaroons", "client-secret", "session-token"];

pub struct Recorder {
    file: Arc<Mutex<File>>,
}

impl Recorder {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let opened = File::options().create(true).append(true).mode(OWNER_ONLY).open(path);
        let file = opened.with_context(|| format!("cannot open {}", path.display()))?;
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(OWNER_ONLY))
                .with_context(|| format!("cannot make {} private", path.display()))?;
        }
        Ok(Self { file: Arc::new(file.into()) })
    }

    /// Returns once the line is in the file.
    pub async fn record(&self, mut request: Value, mut reply: Value) {
        blank_login_secrets(&mut request);
        if request["type"] == "Cloud" {
            blank_passwords(&mut request);
            blank_passwords(&mut reply);
        }
        if request["type"] == "Secrets" {
            blank_secret_content(&mut request);
            blank_secret_content(&mut reply);
        }
        let line = format!("{{\"request\":{request},\"reply\":{reply}}}\n");
        let file = self.file.clone();
        let writing = tokio::task::spawn_blocking(move || file.lock().write_all(line.as_bytes()));
        if let Ok(Err(error)) = writing.await {
            tracing::warn!(%error, "cannot record a call");
        }
    }
}

/// Goes by the keys alone, in any case, so that a login with a misspelt facade is covered too.
fn blank_login_secrets(request: &mut Value) {
    let envelope = request.as_object_mut().into_iter().flatten();
    let params = envelope.filter(|(key, _)| key.eq_ignore_ascii_case("params"));
    for (key, value) in params.filter_map(|(_, params)| params.as_object_mut()).flatten() {
        let lists_cloud_credentials =
            key.eq_ignore_ascii_case("credentials") && value[0].is_object();
        if LOGIN_SECRETS.iter().any(|secret_key| key.eq_ignore_ascii_case(secret_key))
            && !lists_cloud_credentials
        {
            *value = if value.is_string() { "".into() } else { Value::Null };
        }
    }
}

fn blank_passwords(value: &mut Value) {
    if let Some(password) = value.get_mut("password") {
        *password = "".into();
    }
    for_each_child(value, blank_passwords);
}

fn blank_secret_content(value: &mut Value) {
    if let Some(Value::Object(content)) = value.get_mut("data") {
        content.values_mut().for_each(|secret| *secret = "".into());
    }
    for_each_child(value, blank_secret_content);
}

fn for_each_child(value: &mut Value, visit: fn(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(visit),
        Value::Object(members) => members.values_mut().for_each(visit),
        _ => {}
    }
}
