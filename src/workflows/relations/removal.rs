//! What removing a relation, an offer and a consumed offer have in common.

use std::sync::Arc;

use formats::listing;
use juju::status::Status;
use juju::{Error, Model, Refusal};
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::operations::{Operation, Update};
use crate::workflows::models::NamedModel;
use crate::workflows::persistence::{Outage, reconcile};
use crate::workflows::views::in_words;

pub struct RemovalRequest<T> {
    pub model: NamedModel,
    pub what: T,
    pub manner: Manner,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Manner {
    pub force: bool,
    pub skip_wait: bool,
}

pub struct Remover<'a> {
    pub operation: &'a Operation,
    pub model: Arc<Model>,
    /// What is removed, such as `offer db`.
    pub name: String,
    pub manner: Manner,
}

impl Remover<'_> {
    /// Tells whether it was seen to be gone. `remains` gives nothing once it is, and until then
    /// the applications whose hooks it may be waiting for.
    pub async fn remove<F: Future<Output = Result<(), Error>>>(
        &self,
        ask: impl Fn() -> F,
        remains: impl Fn(&Status) -> Option<Vec<&str>>,
    ) -> Result<bool, Failure> {
        let Self { operation, model, name, manner } = self;
        let look = || async { Ok(remains(&*model.status().await?).is_none().then_some(())) };
        let act = || async {
            ask().await.or_else(|e| if e.is(Refusal::is_not_found) { Ok(()) } else { Err(e) })
        };
        reconcile(operation, "remove", look, act)
            .await
            .map_err(|error| Failure::from(error).within(&format!("cannot remove {name}: ")))?;
        if manner.skip_wait {
            return Ok(false);
        }

        let (outage, mut snapshots, mut said) =
            (Outage::of(operation), model.snapshots(), String::new());
        loop {
            let Some(status) = outage.screen(snapshots.next().await).await? else { continue };
            let Some(applications) = remains(&status) else { return Ok(true) };
            let headline = describe_wait(name, &status, &applications);
            if headline != said {
                operation.heard();
                operation.commit(Update::new().headline(&headline)).await;
                said = headline;
            }
        }
    }
}

fn describe_wait(name: &str, status: &Status, applications: &[&str]) -> String {
    let units = applications.iter().flat_map(|application| status.units_of(application));
    let failing: Vec<String> = units
        .filter(|(_, unit)| unit.workload_status.status == "error")
        .map(|(name, unit)| format!("{name} in {}", in_words("error", &unit.workload_status.info)))
        .collect();
    if failing.is_empty() {
        format!("waiting for {name} to go")
    } else {
        format!("waiting for {name} to go, with {}", listing(failing))
    }
}
