//! Credentials in files on this host, which only their owner may point to. These functions block.

use std::path::Path;
use std::{env, fs};

use kube::config::{KubeConfigOptions, Kubeconfig};

use super::{Cluster, Credentials, Error};
use crate::formats::kubeconfig::{Access, Context};
use crate::formats::yaml;

/// Reads a text file, however an editor saved it.
pub fn text(path: &Path) -> Result<String, String> {
    let bytes = fs::read(path).map_err(|error| error.to_string());
    let text = bytes.and_then(|bytes| match yaml::decode(&bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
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

/// The current context of the operator's kubeconfig, which may use `exec`, and its endpoint.
pub fn operators_cluster(path: &Path) -> Result<(Cluster, String), Error> {
    // Ours first, because the errors of `kube` quote the file.
    let context = text(path).and_then(|text| Context::select(&text, None));
    context.and_then(|context| context.refuse_proxy()).map_err(Error::Unusable)?;
    let mut file = Kubeconfig::read_from(path)
        .map_err(|_| Error::Unusable("a field has a value of the wrong kind".to_owned()))?;
    if let [only] = file.contexts.as_slice() {
        file.current_context.take_if(|name| name.is_empty());
        file.current_context.get_or_insert_with(|| only.name.clone());
    }
    let options = KubeConfigOptions::default();
    let config = futures::executor::block_on(kube::Config::from_custom_kubeconfig(file, &options));
    let mut config = config.map_err(|error| Error::Unusable(error.to_string()))?;
    // It comes from HTTPS_PROXY, and no cluster is reached through a proxy.
    config.proxy_url = None;
    let url = config.cluster_url.to_string();
    let endpoint = super::credentials::endpoint(&url).map_err(Error::Unusable)?;
    Ok((Cluster::new(config)?, endpoint))
}
