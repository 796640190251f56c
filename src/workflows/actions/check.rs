//! Checks a request against the model and the charm's schema, before anything is queued.

use std::collections::BTreeMap;
use std::sync::Arc;

use formats::{listing, values};
use juju::{ActionSpec, Entity, Model, Refusal};

use super::{Plan, RunActionRequest};
use crate::failure::{Failure, Reason};
use crate::inventory::controllers::Controllers;
use crate::inventory::models::{NamedModel, require_application};

pub async fn plan(controllers: &Controllers, request: RunActionRequest) -> Result<Plan, Failure> {
    let RunActionRequest { controller, model, application, action, parameters, units } = request;
    let read = |model| {
        let application = &application;
        async move { specs_of(&model, application).await }
    };
    let named = NamedModel { controller, name: model };
    let (place, mut specs) = named.find_and_read(controllers, read).await?;
    let model = place.open(controllers)?;
    let Some(spec) = specs.remove(&action) else {
        let message =
            format!("{application} has no action {action:?} (it has: {})", listing(specs.keys()));
        return Err(Reason::ActionNotFound.because(message).in_field("action"));
    };
    let checked =
        tokio::task::spawn_blocking(move || values::action_parameters(&spec.schema, parameters));
    let parameters = checked.await?.map_err(|mismatches| {
        Reason::InvalidParameters
            .because(format!("action {action}: {mismatches}"))
            .in_field("parameters")
    })?;

    let named_units = Vec::from_iter(units.iter().map(|unit| Entity::Unit(unit)));
    if !units.is_empty() && !model.has_all(&named_units).await? {
        let status = model.status().await?;
        let known: Vec<&str> =
            status.units_of(&application).into_iter().map(|(name, _)| name).collect();
        if let Some(unit) = units.iter().find(|unit| !known.contains(&unit.as_str())) {
            let message = format!("{application} has no unit {unit} (it has: {})", listing(known));
            return Err(Reason::UnitNotFound.because(message).in_field("units"));
        }
    }
    Ok(Plan {
        controller: place.controller,
        model_uuid: place.uuid,
        application,
        action,
        parameters,
        units,
        command: None,
    })
}

pub async fn specs_of(
    model: &Arc<Model>,
    application: &str,
) -> Result<BTreeMap<String, ActionSpec>, Failure> {
    match model.action_specs(application).await {
        Err(error)
            if error.is(Refusal::is_not_found) || error.is(|refusal| refusal.code.is_empty()) =>
        {
            require_application(&*model.status().await?, application)?;
            Err(error.into())
        }
        // A charm that the controller has yet to download seems to have no actions.
        Ok(specs) if specs.is_empty() => {
            model.downloaded_charm_of(application).await?;
            Ok(model.action_specs(application).await?)
        }
        specs => Ok(specs?),
    }
}
