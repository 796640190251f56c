//! The files from which Juju's clients learn how to reach the controller.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use formats::yaml;
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::clouds;
use super::controller::{CONTROLLER_MODEL, Controller};
use super::users::ADMIN;

const NAME: &str = "sandbox";
const CONTROLLERS: &str = "controllers.yaml";
const ACCOUNTS: &str = "accounts.yaml";
const MODELS: &str = "models.yaml";
const COOKIES: &str = "cookies/sandbox.json";
const CONTROL_SOCKET: &str = "sandbox.sock";

/// Marks the sandbox's files. Juju drops comments when it rewrites a file, so a file that has
/// gained a real controller loses the mark.
const MARK: &str = "# Written by `charmline sandbox`, which replaces and removes this file.\n";

/// A folder that holds nobody else's store. Dropping it removes what was written.
pub struct ClientStore {
    folder: PathBuf,
    made_folder: bool,
}

impl ClientStore {
    pub fn claim(folder: PathBuf) -> anyhow::Result<Self> {
        for name in [CONTROLLERS, ACCOUNTS, MODELS] {
            let path = folder.join(name);
            match fs::read(&path) {
                Ok(content) if content.starts_with(MARK.as_bytes()) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => bail!("cannot read {}: {error}", path.display()),
                Ok(_) => bail!(
                    "{} was not written by a sandbox; give the sandbox a folder of its own",
                    path.display()
                ),
            }
        }
        let in_use = UnixStream::connect(folder.join(CONTROL_SOCKET)).is_ok();
        ensure!(!in_use, "another sandbox is running in {}", folder.display());

        let store = Self { made_folder: !folder.exists(), folder };
        store.remove_files();
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(store.folder.join("cookies"))
            .with_context(|| format!("cannot create {}", store.folder.display()))?;
        Ok(store)
    }

    pub fn write(&self, controller: &Controller, control_socket: &Path) -> anyhow::Result<()> {
        let own_model = format!("{ADMIN}/{CONTROLLER_MODEL}");
        let models = json!({
            "current-model": own_model,
            "models": {own_model: {"uuid": controller.own_model.uuid, "type": "iaas"}},
        });
        let details = json!({
            "uuid": controller.uuid,
            "api-endpoints": [controller.address],
            "ca-cert": controller.ca_certificate,
            "cloud": clouds::MACHINES,
            "region": clouds::REGION,
            "agent-version": controller.series.version(),
        });

        symlink(control_socket, self.folder.join(CONTROL_SOCKET))
            .with_context(|| format!("cannot write in {}", self.folder.display()))?;
        self.log_in(controller, ADMIN, false)?;
        self.write_yaml(MODELS, &json!({"controllers": {NAME: models}}))?;
        // This file is written last, so that whoever waits for it finds the others.
        let controllers = json!({"controllers": {NAME: details}, "current-controller": NAME});
        self.write_yaml(CONTROLLERS, &controllers)
    }

    /// Switches the store to this user. With a cookie it has no password, as after `juju login`.
    pub fn log_in(
        &self,
        controller: &Controller,
        user: &str,
        with_cookie: bool,
    ) -> anyhow::Result<()> {
        let access = if user == ADMIN { "superuser" } else { "login" };
        let mut account = json!({"user": user, "last-known-access": access});
        let mut cookies = Vec::new();
        match with_cookie {
            true => cookies.push(cookie(controller, user)?),
            false => account["password"] = controller.users.password_of(user)?.into(),
        }
        self.write_file(COOKIES, &format!("{}\n", json!(cookies)))?;
        self.write_yaml(ACCOUNTS, &json!({"controllers": {NAME: account}}))
    }

    fn write_yaml(&self, name: &str, value: &Value) -> anyhow::Result<()> {
        self.write_file(name, &format!("{MARK}{}", yaml::write(value)?))
    }

    /// The file appears whole, and only its owner can read it.
    fn write_file(&self, name: &str, content: &str) -> anyhow::Result<()> {
        let path = self.folder.join(name);
        let written = NamedTempFile::new_in(&self.folder).and_then(|mut file| {
            file.write_all(content.as_bytes())?;
            file.persist(&path).map(drop).map_err(Into::into)
        });
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    fn remove_files(&self) {
        for name in [CONTROLLERS, ACCOUNTS, MODELS] {
            let path = self.folder.join(name);
            if fs::read(&path).is_ok_and(|content| content.starts_with(MARK.as_bytes())) {
                let _ = fs::remove_file(path);
            }
        }
        for name in [COOKIES, CONTROL_SOCKET] {
            let _ = fs::remove_file(self.folder.join(name));
        }
    }
}

/// Juju files the cookie under the controller's UUID, and not under any host's name.
fn cookie(controller: &Controller, user: &str) -> anyhow::Result<Value> {
    let login = controller.users.issue_macaroons(user, &controller.login_authority())?;
    let (macaroons, now) = (login.macaroons.to_string(), Timestamp::now());
    Ok(json!({
        "Name": format!("macaroon-{}", hex::encode(Sha256::digest(&macaroons))),
        "Value": BASE64_STANDARD.encode(macaroons),
        "Domain": controller.uuid,
        "Path": "/",
        "Secure": false,
        "HttpOnly": false,
        "Persistent": true,
        "HostOnly": true,
        "Expires": login.expires,
        "Creation": now,
        "LastAccess": now,
        "Updated": now,
        "CanonicalHost": controller.uuid,
    }))
}

impl Drop for ClientStore {
    fn drop(&mut self) {
        self.remove_files();
        // Removing the folders fails, as it should, if anything else was put in them.
        let _ = fs::remove_dir(self.folder.join("cookies"));
        if self.made_folder {
            let _ = fs::remove_dir(&self.folder);
        }
    }
}
