//! A private client store, and the commands that run in it.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use formats::yaml;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;
use tokio::fs;
use tokio::io::AsyncWriteExt;

use super::{Config, Version};
use crate::program::{Program, Running};

const CONTROLLER_CONFIG: &str = "controller-config.yaml";
const MODEL_DEFAULTS: &str = "model-defaults.yaml";
/// What `destroy-controller` reads, beside the cloud and the account, which may change meanwhile.
const KEPT_FILES: [&str; 3] = ["controllers.yaml", "models.yaml", "bootstrap-config.yaml"];

/// A temporary client store. Dropping it removes the files.
pub struct Workspace {
    executable: PathBuf,
    folder: TempDir,
}

/// The text of a client store's files, by name. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoreFiles(BTreeMap<String, String>);

/// A Kubernetes cluster, as `juju add-k8s --client` would record it.
pub struct Cloud {
    pub name: String,
    pub endpoint: String,
    pub ca_certificates: Vec<String>,
    pub skip_tls_verify: bool,
    pub storage_class: Option<String>,
    pub credential: String,
    pub account_id: String,
    pub token: String,
}

/// The options of `destroy-controller`. The caller chooses each, and none implies another.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Destruction {
    pub destroy_models: bool,
    /// If this is unset, Juju refuses when a model has persistent storage.
    pub destroy_storage: Option<bool>,
    pub force: bool,
}

impl Workspace {
    pub(super) fn within(parent: &Path, executable: PathBuf) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        Ok(Self {
            executable,
            folder: tempfile::Builder::new().permissions(private).tempdir_in(parent)?,
        })
    }

    pub fn juju_data(&self) -> &Path {
        self.folder.path()
    }

    /// `add-k8s` is not run, as it would make an account in the cluster that nobody keeps track of.
    pub async fn add_cloud(&self, cloud: &Cloud) -> io::Result<()> {
        let storage = cloud.storage_class.iter().flat_map(|class| {
            ["workload-storage", "operator-storage"].map(|setting| (setting, class))
        });
        let definition = json!({
            "type": "kubernetes",
            "host-cloud-region": "other",
            "auth-types": ["oauth2"],
            "endpoint": cloud.endpoint,
            "ca-certificates": cloud.ca_certificates,
            "skip-tls-verify": cloud.skip_tls_verify,
            "config": BTreeMap::from_iter(storage),
        });
        let credential =
            json!({"auth-type": "oauth2", "Token": cloud.token, "rbac-id": cloud.account_id});
        let credentials = json!({"credentials": {&cloud.name: {&cloud.credential: credential}}});
        self.write_yaml("clouds.yaml", &json!({"clouds": {&cloud.name: definition}})).await?;
        self.write_yaml("credentials.yaml", &credentials).await
    }

    pub async fn bootstrap(
        &self,
        cloud: &str,
        controller: &str,
        config: &Config,
        model_defaults: &Config,
        agent: Option<&Version>,
    ) -> io::Result<Running> {
        self.write_yaml(CONTROLLER_CONFIG, config).await?;
        self.write_yaml(MODEL_DEFAULTS, model_defaults).await?;
        // The files are named by relative paths, since Juju takes a path with `=` in
        // it for a setting.
        let mut arguments = vec!["bootstrap", cloud, controller];
        arguments.extend(["--config", CONTROLLER_CONFIG, "--model-default", MODEL_DEFAULTS]);
        arguments.extend(agent.iter().flat_map(|agent| ["--agent-version", &agent.text]));
        self.start(&arguments)
    }

    pub fn destroy_controller(
        &self,
        client: &Version,
        controller: &str,
        Destruction { destroy_models, destroy_storage, force }: Destruction,
    ) -> io::Result<Running> {
        let unasked = if client.major < 3 { "--yes" } else { "--no-prompt" };
        let storage = |destroy| if destroy { "--destroy-storage" } else { "--release-storage" };
        let mut arguments = vec!["destroy-controller", controller, unasked];
        arguments.extend(destroy_models.then_some("--destroy-all-models"));
        arguments.extend(destroy_storage.map(storage));
        arguments.extend(force.then_some("--force"));
        self.start(&arguments)
    }

    pub async fn save(&self) -> io::Result<StoreFiles> {
        let mut files = BTreeMap::new();
        for name in KEPT_FILES {
            match fs::read_to_string(self.juju_data().join(name)).await {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                text => files.extend([(name.to_owned(), text?)]),
            }
        }
        Ok(StoreFiles(files))
    }

    pub async fn restore(&self, StoreFiles(files): &StoreFiles) -> io::Result<()> {
        for (name, text) in files {
            self.write(name, text).await?;
        }
        Ok(())
    }

    pub async fn add_account(
        &self,
        controller: &str,
        user: &str,
        password: &str,
    ) -> io::Result<()> {
        let accounts = json!({"controllers": {controller: {"user": user, "password": password}}});
        self.write_yaml("accounts.yaml", &accounts).await
    }

    pub(super) fn start(&self, arguments: &[&str]) -> io::Result<Running> {
        let folder = self.juju_data();
        // With its own `HOME`, `juju` finds none of the operator's SSH keys or kubeconfigs.
        let own = ["JUJU_DATA", "HOME", "TMPDIR"].map(|name| (name, folder.into()));
        let path = env::var_os("PATH").map(|path| ("PATH", path));
        let environment = Vec::from_iter(own.into_iter().chain(path));
        Program { executable: &self.executable, arguments, environment: &environment, folder }
            .start()
    }

    async fn write_yaml(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.write(name, &yaml::write(value).map_err(io::Error::other)?).await
    }

    async fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let mut options = fs::File::options();
        options.write(true).create_new(true).mode(0o600);
        let mut file = options.open(self.juju_data().join(name)).await?;
        file.write_all(text.as_bytes()).await?;
        file.flush().await
    }
}
