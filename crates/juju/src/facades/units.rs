//! Adding, removing and resolving units.

use formats::directives::UnitPlacement;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::applications::APPLICATION;
use crate::wire::{Bulk, Empty, Method, entities};
use crate::{Error, Model};

const SCALE: Method = APPLICATION.method("ScaleApplications");
const ADD: Method = APPLICATION.method("AddUnits");
const DESTROY: Method = APPLICATION.method("DestroyUnit");
const RESOLVE: Method = APPLICATION.method("ResolveUnitErrors");

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct UnitRemoval {
    pub force: bool,
    /// If this is false, the unit's storage is detached and stays in the model.
    pub destroy_storage: bool,
}

impl UnitRemoval {
    pub(super) fn argument(self, key: &str, tag: String) -> Value {
        json!({key: tag, "force": self.force, "destroy-storage": self.destroy_storage})
    }
}

impl Model {
    /// Sets the number of units of a Kubernetes application. The call is idempotent.
    pub async fn scale(&self, application: &str, count: u32, force: bool) -> Result<(), Error> {
        let tag = format!("application-{application}");
        let argument = json!({"application-tag": tag, "scale": count, "force": force});
        let reply: Bulk<Empty> =
            self.link.call(SCALE, &json!({"applications": [argument]})).await?;
        reply.only(SCALE).map(drop)
    }

    /// Adds units on machines. Juju adds them one by one, so a failure may leave the first few.
    pub async fn add_units(
        &self,
        application: &str,
        count: usize,
        placement: &[UnitPlacement],
    ) -> Result<(), Error> {
        let placement = self.wire_placement(placement);
        let params =
            json!({"application": application, "num-units": count, "placement": placement});
        self.link.call::<Empty>(ADD, &params).await.map(drop)
    }

    /// Starts the removal of a unit on a machine. The call is idempotent while the unit exists.
    pub async fn destroy_unit(&self, unit: &str, removal: UnitRemoval) -> Result<(), Error> {
        let argument = removal.argument("unit-tag", tag_of(unit));
        let reply: Bulk<Empty> = self.link.call(DESTROY, &json!({"units": [argument]})).await?;
        reply.only(DESTROY).map(drop)
    }

    /// A unit that has been resolved already, or has recovered, is no error.
    pub async fn resolve_unit(&self, unit: &str, retry_hook: bool) -> Result<(), Error> {
        let params = json!({"tags": entities([tag_of(unit)]), "retry": retry_hook});
        match self.link.call::<Bulk<Empty>>(RESOLVE, &params).await?.only(RESOLVE) {
            Err(error)
                if error
                    .is(|refusal| refusal.is_already_resolved() || refusal.is_not_in_error()) =>
            {
                Ok(())
            }
            answer => answer.map(drop),
        }
    }
}

pub(super) fn tag_of(unit: &str) -> String {
    format!("unit-{}", unit.replace('/', "-"))
}
