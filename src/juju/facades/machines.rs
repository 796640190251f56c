//! Adding and removing machines.

use serde_json::json;

use crate::juju::wire::{Bulk, Empty, Facade, Method};
use crate::juju::{Error, Model, Refusal};

const MACHINE_MANAGER: Facade = Facade { name: "MachineManager", versions: &[9, 10, 11] };

const DESTROY: Method = MACHINE_MANAGER.method("DestroyMachineWithParams");

impl Model {
    /// Only starts the removal. A machine that is gone already is no error.
    pub async fn destroy_machine(&self, id: &str, force: bool) -> Result<(), Error> {
        let mut params = json!({"machine-tags": [format!("machine-{}", id.replace('/', "-"))]});
        if force {
            params["force"] = true.into();
        }
        let reply: Bulk<Empty> = self.link.call(DESTROY, &params).await?;
        match reply.only(DESTROY) {
            Err(error) if error.is(Refusal::is_not_found) => Ok(()),
            answer => answer.map(drop),
        }
    }
}
