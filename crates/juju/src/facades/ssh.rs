//! What it takes to reach a machine or a pod directly. Juju tells only a model's administrators.

use std::collections::HashMap;

use formats::kubeconfig::Access;
use serde::Deserialize;
use serde_json::json;

use crate::wire::{Bulk, Facade, Method, entities, or_default};
use crate::{Error, Model, Refusal};

const SSH_CLIENT: Facade = Facade { name: "SSHClient", versions: &[4, 5] };
const ADDRESSES: Method = SSH_CLIENT.method("AllAddresses");
const HOST_KEYS: Method = SSH_CLIENT.method("PublicKeys");
const POD_CREDENTIAL: Method = SSH_CLIENT.method("ModelCredentialForSSH");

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

#[derive(Default, Deserialize)]
#[serde(default)]
struct CloudSpecReply {
    error: Option<Refusal>,
    #[serde(deserialize_with = "or_default")]
    result: CloudSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct CloudSpec {
    endpoint: String,
    #[serde(deserialize_with = "or_default")]
    cacertificates: Vec<String>,
    skip_tls_verify: bool,
    #[serde(deserialize_with = "or_default")]
    credential: Credential,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Credential {
    #[serde(deserialize_with = "or_default")]
    attrs: HashMap<String, String>,
}

impl Model {
    pub async fn ssh_host(&self, machine: &str) -> Result<SshHost, Error> {
        let machine = entities([format!("machine-{}", machine.replace('/', "-"))]);
        let ask =
            async |method| self.link.read::<Bulk<SshHost>>(method, &machine).await?.only(method);
        let (found, keys) = tokio::try_join!(ask(ADDRESSES), ask(HOST_KEYS))?;
        Ok(SshHost { addresses: found.addresses, public_keys: keys.public_keys })
    }

    /// An account that may run commands in the pods of this model, and in no others.
    pub async fn pod_access(&self) -> Result<Access, Error> {
        let CloudSpecReply { error, result } = self.link.read(POD_CREDENTIAL, &json!({})).await?;
        if let Some(refusal) = error {
            return Err(refusal.of(POD_CREDENTIAL.name));
        }
        let CloudSpec { endpoint, mut cacertificates, skip_tls_verify, mut credential } = result;
        cacertificates.retain(|certificate| !certificate.is_empty() && !skip_tls_verify);
        let token = credential.attrs.remove("Token").unwrap_or_default();
        Ok(Access {
            endpoint,
            ca_certificates: cacertificates,
            skip_tls_verify,
            token,
            ..Access::default()
        })
    }
}
