//! SetModelConstraints.

use std::sync::Arc;

use formats::constraints::Constraints;
use juju::Model;
use serde::{Deserialize, Serialize};

use crate::engine::Operation;
use crate::failure::Failure;
use crate::proto::{ConstraintsResult, outcome};
use crate::readiness::confirmation::confirm;
use crate::workflows::model_change::ModelChange;

#[derive(Serialize, Deserialize)]
pub struct SetModelConstraints {
    pub constraints: Constraints,
}

impl ModelChange for SetModelConstraints {
    const KIND: &'static str = "SetModelConstraints";

    fn part(&self) -> String {
        "the constraints".to_owned()
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        operation.retry_write(|| model.set_model_constraints(&self.constraints)).await?;
        let missing =
            || async { Ok(self.constraints.differences_in(&model.model_constraints().await?)) };
        confirm(operation, missing).await?;
        let constraints = operation.retry_read(|| model.model_constraints()).await?.to_string();
        Ok(outcome::Result::SetModelConstraints(ConstraintsResult { constraints }))
    }
}
