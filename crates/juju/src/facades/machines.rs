//! Adding and removing machines.

use std::net::IpAddr;

use formats::constraints::Constraints;
use formats::host::HostFacts;
use formats::names::Base;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::wire::{Bulk, Empty, Facade, Method};
use crate::{Error, Model};

const MACHINE_MANAGER: Facade = Facade { name: "MachineManager", versions: &[9, 10, 11] };

const ADD: Method = MACHINE_MANAGER.method("AddMachines");
const SCRIPT: Method = MACHINE_MANAGER.method("ProvisioningScript");
const DESTROY: Method = MACHINE_MANAGER.method("DestroyMachineWithParams");

/// A host that the user brings.
pub struct ManualHost<'a> {
    /// The host's name or IP address.
    pub address: &'a str,
    pub facts: &'a HostFacts,
    /// A token unique to this enrolment, with which the agent proves that it is the expected one.
    pub token: &'a str,
}

impl ManualHost<'_> {
    /// Juju tells a manual machine by this prefix.
    fn nonce(&self) -> String {
        format!("manual:{}:{}", self.address, self.token)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Script {
    script: SecretString,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AddedMachine {
    machine: String,
}

impl Model {
    /// Asks the cloud for a machine, and gives its id.
    pub async fn add_machine(
        &self,
        base: Option<&Base>,
        constraints: &Constraints,
    ) -> Result<String, Error> {
        self.add_one(base, json!({"constraints": constraints})).await
    }

    /// Only records the host. It stays pending until [`Self::provisioning_script`] has run on it.
    pub async fn add_manual_machine(&self, host: &ManualHost<'_>) -> Result<String, Error> {
        let HostFacts { base, architecture, memory_mib, cores, .. } = host.facts;
        let kind = match host.address.parse() {
            Ok(IpAddr::V4(_)) => "ipv4",
            Ok(IpAddr::V6(_)) => "ipv6",
            Err(_) => "hostname",
        };
        let machine = json!({
            "instance-id": format!("manual:{}", host.address),
            "nonce": host.nonce(),
            "hardware-characteristics": {"arch": architecture, "mem": memory_mib, "cpu-cores": cores},
            "addresses": [{"value": host.address, "type": kind, "scope": "public"}],
        });
        self.add_one(Some(base), machine).await
    }

    /// The script that installs a manual machine's agent. It holds the agent's password, and each
    /// call makes a new one.
    pub async fn provisioning_script(
        &self,
        id: &str,
        host: &ManualHost<'_>,
        skip_package_updates: bool,
    ) -> Result<SecretString, Error> {
        let params = json!({
            "machine-id": id,
            "nonce": host.nonce(),
            "data-dir": "/var/lib/juju",
            "disable-package-commands": skip_package_updates,
        });
        Ok(self.link.call::<Script>(SCRIPT, &params).await?.script)
    }

    /// Only starts the removal. A machine that is gone already is no error.
    pub async fn destroy_machine(&self, id: &str, force: bool) -> Result<(), Error> {
        let mut params = json!({"machine-tags": [format!("machine-{}", id.replace('/', "-"))]});
        if force {
            params["force"] = true.into();
        }
        let reply: Bulk<Empty> = self.link.call(DESTROY, &params).await?;
        match reply.only(DESTROY) {
            Err(error) if error.is(|refusal| refusal.lacks_machine(id)) => Ok(()),
            answer => answer.map(drop),
        }
    }

    async fn add_one(&self, base: Option<&Base>, mut machine: Value) -> Result<String, Error> {
        machine["jobs"] = json!(["JobHostUnits"]);
        let session = self.link.session().await?;
        if let Some(base) = base {
            match session.series_for(base)? {
                Some(series) => machine["series"] = series.into(),
                None => machine["base"] = json!(base),
            }
        }
        let reply: Bulk<AddedMachine> = session.call(ADD, &json!({"params": [machine]})).await?;
        Ok(reply.only(ADD)?.machine)
    }
}
