//! The constraints of applications and models.

use serde::Deserialize;
use serde_json::{Value, json};

use super::origin::DEFAULT_ARCHITECTURE;
use super::{Call, store, wire};
use crate::error::{Error, Result};
use crate::model::{Code, Constraints};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Set {
    application: String,
    constraints: Constraints,
}

pub fn get(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        let state = call.model.read();
        Ok(json!({"constraints": state.application(wire::untag("application", tag)?)?.constraints}))
    })
}

/// Replaces all of the application's constraints. Existing machines keep theirs.
pub fn set(call: &Call) -> Result<Value> {
    let Set { application, constraints } = call.params()?;
    call.model.update(|state| {
        let application = state.application_mut(&application)?;
        let current = application.constraints.architecture().unwrap_or(DEFAULT_ARCHITECTURE);
        if store::is_subordinate(&application.code) {
            return Err(Error::new("constraints do not apply to subordinate applications"));
        } else if constraints.architecture().is_some_and(|wanted| wanted != current) {
            return Err(Error::not_supported(format!("changing architecture ({current})")));
        }
        application.check_alive()?;
        application.constraints = constraints;
        Ok(json!({}))
    })
}

/// They are a record only: no machine takes them.
pub fn set_for_model(call: &Call) -> Result<Value> {
    let Set { constraints, .. } = call.params()?;
    call.model.update(|state| state.constraints = constraints);
    Ok(json!({}))
}

/// A new application's constraints. Juju adds a principal's architecture to them.
pub fn at_deployment(code: &Code, given: Constraints) -> Result<Constraints> {
    match store::is_subordinate(code) {
        false => Ok(given.or_architecture(DEFAULT_ARCHITECTURE)),
        true if given.is_empty() => Ok(given),
        true => Err(Error::new("subordinate application must be deployed without constraints")),
    }
}
