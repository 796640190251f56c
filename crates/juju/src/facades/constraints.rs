//! A model's constraints.

use formats::constraints::Constraints;
use serde::Deserialize;
use serde_json::json;

use crate::wire::{Empty, Facade, Method, or_default};
use crate::{Error, Model};

const MODEL_CONFIG: Facade = Facade { name: "ModelConfig", versions: &[3, 4] };
const GET: Method = MODEL_CONFIG.method("GetModelConstraints");
const SET: Method = MODEL_CONFIG.method("SetModelConstraints");

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ModelConstraints {
    #[serde(deserialize_with = "or_default")]
    constraints: Constraints,
}

impl Model {
    pub async fn model_constraints(&self) -> Result<Constraints, Error> {
        Ok(self.link.read::<ModelConstraints>(GET, &json!({})).await?.constraints)
    }

    /// Replaces all constraints. The call is idempotent.
    pub async fn set_model_constraints(&self, constraints: &Constraints) -> Result<(), Error> {
        let params = json!({"application": "", "constraints": constraints});
        self.link.call::<Empty>(SET, &params).await.map(drop)
    }
}
