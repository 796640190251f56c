//! Looking into a unit, and copying files to and from it.

mod files;
mod shell;

pub use self::files::{Download, RemoteFile, Upload};
pub use self::shell::Shells;
use super::Context;
use crate::failure::Failure;
use crate::inventory::models::{NamedModel, find_unit};
use crate::{proto, views};

pub async fn get(
    context: &Context,
    model: &NamedModel,
    unit: &str,
) -> Result<proto::GetUnitResponse, Failure> {
    let model = model.open(&context.controllers).await?;
    let status = model.status().await?;
    let (name, unit) = find_unit(&status, unit).map_err(|failure| failure.in_field("unit"))?;
    let relations = model.relation_data(&status, name).await?.into_iter().map(|relation| {
        let units = relation.units.into_iter();
        proto::RelationData {
            id: relation.relation_id,
            endpoint: relation.endpoint,
            related_endpoint: relation.related_endpoint,
            cross_model: relation.cross_model,
            application_data: relation.application_data,
            own_application_data: relation.own_application_data,
            own_unit_data: relation.own_unit_data,
            units: units
                .map(|(name, it)| (name, proto::UnitData { in_scope: it.in_scope, data: it.data }))
                .collect(),
        }
    });
    Ok(proto::GetUnitResponse {
        unit: Some(views::unit_in(&status, name, unit)),
        relations: relations.collect(),
    })
}

pub async fn history(
    context: &Context,
    model: &NamedModel,
    unit: &str,
    limit: u32,
) -> Result<Vec<proto::PastStatus>, Failure> {
    let model = model.open(&context.controllers).await?;
    let status = model.status().await?;
    let (name, _) = find_unit(&status, unit).map_err(|failure| failure.in_field("unit"))?;
    let mut states = model.unit_history(name, limit).await?;
    states.drain(..states.len().saturating_sub(limit as usize));
    let view = |juju::PastState { state, kind }| proto::PastStatus {
        time: state.since.map(proto::timestamp),
        agent: kind != "workload",
        raw_state: state.status,
        message: state.info,
    };
    Ok(states.into_iter().map(view).collect())
}
