//! Adding, removing and resolving units.

use serde::Deserialize;
use serde_json::{Value, json};

use super::wire::{self, Entities};
use super::{Call, storage};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{ContainerKind, Placement, Resolution, State};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WirePlacement {
    scope: String,
    directive: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScaleAll {
    applications: Vec<Scale>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Scale {
    application_tag: String,
    scale: isize,
    scale_change: isize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Add {
    application: String,
    num_units: usize,
    placement: Vec<WirePlacement>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DestroyAll {
    units: Vec<Destroy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Destroy {
    unit_tag: String,
    destroy_storage: bool,
    dry_run: bool,
    force: bool,
    max_wait: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resolve {
    tags: Entities,
    all: bool,
    retry: bool,
}

impl WirePlacement {
    pub fn parse_all(call: &Call, all: &[Self]) -> Result<Vec<Placement>> {
        if call.model.cloud.is_kubernetes() && !all.is_empty() {
            return Err(Error::not_valid("placement directives on k8s models"));
        }
        all.iter().map(|placement| placement.parse(call)).collect()
    }

    pub fn parse(&self, call: &Call) -> Result<Placement> {
        match self.scope.as_str() {
            "#" => self.directive.parse().map(Placement::Machine),
            // The directive is then the provider's to read, as in `zone=a`.
            scope if scope == call.model.uuid => Ok(Placement::NewMachine),
            scope if ContainerKind::named(scope).is_some() => {
                container(call, scope, &self.directive)
            }
            scope => Err(Error::not_valid(format!("placement scope {scope:?}"))),
        }
    }
}

/// An empty `host` asks for a new machine.
pub fn container(call: &Call, kind: &str, host: &str) -> Result<Placement> {
    let known = ContainerKind::named(kind)
        .filter(|kind| *kind == ContainerKind::Lxd || call.series() < Series::V4_0);
    let kind = known.ok_or_else(|| Error::new(format!("invalid container type {kind:?}")))?;
    let host = (!host.is_empty()).then(|| host.parse()).transpose()?;
    Ok(Placement::NewContainer(kind, host))
}

pub fn scale(call: &Call) -> Result<Value> {
    if !call.model.cloud.is_kubernetes() {
        return Err(Error::not_supported("scaling applications on a non-container model"));
    }
    Ok(wire::results(call.params::<ScaleAll>()?.applications, |asked| {
        let name = wire::untag("application", &asked.application_tag)?;
        call.model.update(|state| {
            let current = state.application(name)?.scale;
            let scale = match (asked.scale, asked.scale_change) {
                (scale, 0) => scale.try_into().map_err(|_| Error::not_valid("scale < 0"))?,
                (0, change) => (current.checked_add_signed(change)).ok_or_else(|| {
                    Error::not_valid("cannot remove more units than currently exist")
                })?,
                _ => return Err(Error::not_valid("requesting both scale and scale-change")),
            };
            state.set_scale(name, scale)?;
            Ok(json!({"info": {"num-units": scale}}))
        })
    }))
}

pub fn add(call: &Call) -> Result<Value> {
    let Add { application, num_units, placement } = call.params()?;
    if call.model.cloud.is_kubernetes() {
        return Err(Error::not_supported("adding units to a container-based model"));
    } else if num_units == 0 {
        return Err(Error::new("must add at least one unit"));
    }
    let placements = WirePlacement::parse_all(call, &placement)?;
    let units = call.model.update(|state| state.add_units(&application, num_units, &placements))?;
    Ok(json!({"units": units}))
}

pub fn destroy(call: &Call) -> Result<Value> {
    if call.model.cloud.is_kubernetes() {
        return Err(Error::not_supported("removing units from a container-based model"));
    }
    Ok(wire::results(call.params::<DestroyAll>()?.units, |asked| {
        let name = wire::untag_unit(&asked.unit_tag)?;
        let force_at = call.force_at(&call.model, asked.force, asked.max_wait);
        call.model.update(|state| {
            let destroy = asked.destroy_storage;
            let info = storage::with_losses(json!({}), call, state, |unit| unit == name, destroy);
            // Before 4.0, Juju rewords the error for a missing unit, which loses its code.
            let missing = |error| match call.series() {
                Series::V2_9 | Series::V3_6 => Error::new(format!("unit {name:?} does not exist")),
                Series::V4_0 => error,
            };
            let unit = state.unit_mut(&name).map_err(missing)?;
            if unit.principal.is_some() {
                return Err(Error::new(format!("unit {name:?} is a subordinate")));
            } else if !asked.dry_run {
                unit.destroys_storage |= destroy;
                unit.lifecycle.destroy(force_at);
            }
            Ok(json!({"info": info}))
        })
    }))
}

pub fn resolve(call: &Call) -> Result<Value> {
    let Resolve { tags, all, retry } = call.params()?;
    let resolution = if retry { Resolution::Retry } else { Resolution::Skip };
    Ok(call.model.update(|state| {
        if all {
            let failed = state.units.values_mut().filter(|unit| unit.has_failed_hook());
            failed.for_each(|unit| unit.resolution = Some(resolution));
        }
        wire::results(tags.entities, |entity| resolve_one(state, &entity.tag, resolution))
    }))
}

fn resolve_one(state: &mut State, tag: &str, resolution: Resolution) -> Result<Value> {
    let unit = state.unit_mut(&wire::untag_unit(tag)?)?;
    if !unit.has_failed_hook() {
        return Err(Error::new(format!("unit {:?} is not in an error state", unit.name)));
    }
    unit.resolution = Some(resolution);
    Ok(json!({}))
}
