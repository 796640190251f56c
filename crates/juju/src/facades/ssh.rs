//! What it takes to reach a machine or a pod directly.

use formats::kubeconfig::Access;
use serde::Deserialize;

use crate::wire::{Bulk, Facade, Method, entities, or_default};
use crate::{Controller, Error, Model};

const SSH_CLIENT: Facade = Facade { name: "SSHClient", versions: &[4, 5] };
const ADDRESSES: Method = SSH_CLIENT.method("AllAddresses");
const HOST_KEYS: Method = SSH_CLIENT.method("PublicKeys");

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct SshHost {
    /// The most public first.
    #[serde(deserialize_with = "or_default")]
    pub addresses: Vec<String>,
    /// The keys that the machine's agent has reported.
    #[serde(deserialize_with = "or_default")]
    pub public_keys: Vec<String>,
}

impl Model {
    /// Juju tells only the model's administrators.
    pub async fn ssh_host(&self, machine: &str) -> Result<SshHost, Error> {
        let machine = entities([format!("machine-{}", machine.replace('/', "-"))]);
        let ask =
            async |method| self.link.read::<Bulk<SshHost>>(method, &machine).await?.only(method);
        let (found, keys) = tokio::try_join!(ask(ADDRESSES), ask(HOST_KEYS))?;
        Ok(SshHost { addresses: found.addresses, public_keys: keys.public_keys })
    }
}

impl Controller {
    /// The cluster and the credential that a Kubernetes model runs on, or `None` if the credential
    /// is another user's. The account that Juju keeps for `juju ssh` may not open a WebSocket.
    pub async fn cluster_access(&self, model_uuid: &str) -> Result<Option<Access>, Error> {
        let model = self.describe_model(model_uuid).await?;
        let (name, cloud) = (model.credential_name(), self.cloud(model.cloud()).await?);
        let is_own = model.has_credential_of(self.user());
        let Some(cloud) = cloud.filter(|_| is_own) else { return Ok(None) };
        let mut attributes = self.whole_credential(model.cloud(), &name).await?.attributes;
        let mut take = |key| attributes.remove(key).unwrap_or_default();
        let is_used = |certificate: &String| !certificate.is_empty() && !cloud.skip_tls_verify;
        Ok(Some(Access {
            ca_certificates: cloud
                .ca_certificates
                .iter()
                .filter(|it| is_used(it))
                .cloned()
                .collect(),
            skip_tls_verify: cloud.skip_tls_verify,
            endpoint: cloud.endpoint,
            token: take("Token"),
            client_certificate: take("ClientCertificateData"),
            client_key: take("ClientKeyData"),
            username: take("username"),
            password: take("password"),
            ..Access::default()
        }))
    }
}
