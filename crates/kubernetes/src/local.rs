//! Credentials in files on this host, which only their owner may point to. Reading them blocks.

use std::path::Path;
use std::{env, fs};

use formats::kubeconfig::{Access, Context};
use formats::yaml;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::{Cluster, Credentials, Error};

/// Reads a text file, however an editor saved it.
pub fn text(path: &Path) -> Result<String, String> {
    let bytes = fs::read(path).map_err(|error| error.to_string());
    let text = bytes.and_then(|bytes| match yaml::decode(&bytes) {
        Ok(text) => Ok(text.into_owned()),
        Err(error) => Err(error.to_string()),
    });
    text.map_err(|problem| format!("cannot read {}: {problem}", path.display()))
}

/// One context of a kubeconfig, with the content of the files that it names.
pub fn kubeconfig(path: &Path, context: Option<&str>) -> Result<Access, String> {
    let folder = path.parent().unwrap_or(path);
    Context::select(&text(path)?, context)
        .and_then(|context| context.with_files(|file| text(&folder.join(file))))
        .map_err(|problem| format!("{}: {problem}", path.display()))
}

/// The account that Kubernetes mounts in a pod at `folder`.
pub fn service_account(folder: &Path) -> Result<Credentials, String> {
    let variable =
        |name| env::var(name).map_err(|_| format!("{name} is not set, as it is in every pod"));
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let token = folder.join("token");
    let access = Access {
        endpoint: format!("https://{host}:{port}"),
        ca_certificates: vec![text(&folder.join("ca.crt"))?],
        token: text(&token)?,
        namespace: text(&folder.join("namespace"))?.trim().to_owned(),
        ..Access::default()
    };
    Ok(Credentials::try_from(access)?.with_token_file(token))
}

/// A cluster that the operator gives the server, whose kubeconfig may therefore use `exec`.
pub struct OperatorsCluster {
    pub endpoint: String,
    config: kube::Config,
}

impl OperatorsCluster {
    /// Uses the context that is `wanted`, or else the current one. No credential plugin is run.
    pub fn from_kubeconfig(path: &Path, wanted: Option<String>) -> Result<Self, Error> {
        // This crate's parser goes first, because the errors of `kube` quote the file.
        let context = text(path).and_then(|text| Context::select(&text, wanted.as_deref()));
        context.and_then(|context| context.refuse_proxy()).map_err(Error::Unusable)?;
        let mut file = Kubeconfig::read_from(path)
            .map_err(|_| Error::Unusable("a field has a value of the wrong kind".to_owned()))?;
        if let [only] = file.contexts.as_slice() {
            file.current_context.take_if(|name| name.is_empty());
            file.current_context.get_or_insert_with(|| only.name.clone());
        }
        let options = KubeConfigOptions { context: wanted, ..KubeConfigOptions::default() };
        let config =
            futures::executor::block_on(kube::Config::from_custom_kubeconfig(file, &options));
        let mut config = config.map_err(|error| Error::Unusable(error.to_string()))?;
        // `kube` takes the proxy from HTTPS_PROXY, but no cluster is reached through a proxy.
        config.proxy_url = None;
        let url = config.cluster_url.to_string();
        Ok(Self { endpoint: super::credentials::endpoint(&url).map_err(Error::Unusable)?, config })
    }

    pub fn of_this_pod(folder: &Path) -> Result<Self, Error> {
        let credentials = service_account(folder).map_err(Error::Unusable)?;
        Ok(Self { config: credentials.config()?, endpoint: credentials.server.endpoint })
    }

    /// Runs the kubeconfig's credential plugin, if any, and builds the client without connecting.
    pub async fn open(&self) -> Result<Cluster, Error> {
        let config = self.config.clone();
        super::off_thread(|| Cluster::new(config)).await
    }
}
