//! What removing a relation, an offer and a consumed offer have in common.

use std::sync::Arc;

use formats::listing;
use juju::status::Status;
use juju::{Error, Model, Refusal};
use serde::{Deserialize, Serialize};

use crate::engine::Operation;
use crate::failure::Failure;
use crate::inventory::models::NamedModel;
use crate::readiness;
use crate::views::in_words;

pub struct RemovalRequest<T> {
    pub model: NamedModel,
    pub what: T,
    pub removal: RemovalOptions,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RemovalOptions {
    pub force: bool,
    pub skip_wait: bool,
}

pub struct Remover<'a> {
    pub operation: &'a Operation,
    pub model: Arc<Model>,
    /// What is removed, such as `offer db`.
    pub name: String,
    pub removal: RemovalOptions,
}

impl Remover<'_> {
    /// Asks for the removal, and returns whether it was seen to finish. `remains` returns `None`
    /// once it has, and until then the applications whose hooks the removal may be waiting for.
    pub async fn remove<F: Future<Output = Result<(), Error>>>(
        &self,
        ask: impl Fn() -> F,
        remains: impl Fn(&Status) -> Option<Vec<&str>>,
    ) -> Result<bool, Failure> {
        let Self { operation, model, name, removal } = self;
        let look = || async { Ok(remains(&*model.status().await?).is_none().then_some(())) };
        let act = || async {
            ask().await.or_else(|e| if e.is(Refusal::is_not_found) { Ok(()) } else { Err(e) })
        };
        operation
            .reconcile("remove", look, act)
            .await
            .map_err(|error| Failure::from(error).within(&format!("cannot remove {name}: ")))?;
        if removal.skip_wait {
            return Ok(false);
        }

        let is_gone = |status: &Status| match remains(status) {
            Some(applications) => Err(describe_wait(name, status, &applications)),
            None => Ok(true),
        };
        Ok(readiness::until(operation, model, is_gone).await?)
    }
}

fn describe_wait(name: &str, status: &Status, applications: &[&str]) -> String {
    let units = applications.iter().flat_map(|application| status.units_of(application));
    let failing: Vec<String> = units
        .filter(|(_, unit)| unit.workload_status.status == "error")
        .map(|(name, unit)| format!("{name} in {}", in_words("error", &unit.workload_status.info)))
        .collect();
    if failing.is_empty() {
        format!("{name} to go")
    } else {
        format!("{name} to go, with {}", listing(failing))
    }
}
