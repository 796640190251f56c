//! The Application facade. Its larger subjects have files of their own.

use formats::names;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::wire::{self, Entity};
use super::{
    Call, Facade, Socket, application_config, constraints, consume, deploy, network, refresh,
    relations, storage, unit_info, units,
};
use crate::Series;
use crate::error::{Error, Result};

pub const FACADE: Facade = Facade {
    name: "Application",
    socket: Socket::Model,
    versions: |series| match series {
        Series::V2_9 => &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
        Series::V3_6 => &[15, 16, 17, 18, 19, 20, 21, 22],
        Series::V4_0 => &[19, 20, 21, 22],
    },
    methods: &[
        ("AddRelation", Plain(relations::add)),
        ("AddUnits", Plain(units::add)),
        ("Consume", Plain(consume::add)),
        ("Deploy", Plain(deploy::from_model)),
        ("DeployFromRepository", Plain(deploy::from_repository)),
        ("DestroyApplication", Plain(destroy)),
        ("DestroyConsumedApplications", Plain(consume::destroy)),
        ("DestroyRelation", Plain(relations::destroy)),
        ("DestroyUnit", Plain(units::destroy)),
        ("Expose", Plain(network::expose)),
        ("Get", Plain(application_config::get)),
        ("GetCharmURLOrigin", Plain(refresh::get_origin)),
        ("GetConstraints", Plain(constraints::get)),
        ("Leader", Plain(leader)),
        ("MergeBindings", Plain(network::merge_bindings)),
        ("ResolveUnitErrors", Plain(units::resolve)),
        ("ScaleApplications", Plain(units::scale)),
        ("SetCharm", Plain(refresh::set_charm)),
        ("SetConfigs", Plain(application_config::set)),
        ("SetConstraints", Plain(constraints::set)),
        ("Unexpose", Plain(network::unexpose)),
        ("UnitsInfo", Plain(unit_info::get)),
        ("UnsetApplicationsConfig", Plain(application_config::unset)),
    ],
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub application: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DestroyAll {
    pub applications: Vec<Destroy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Destroy {
    pub application_tag: String,
    destroy_storage: bool,
    dry_run: bool,
    pub force: bool,
    pub max_wait: Option<u64>,
}

fn leader(call: &Call) -> Result<Value> {
    let Entity { tag } = call.params()?;
    let state = call.model.read();
    let application = state.applications.get(wire::untag("application", &tag)?);
    Ok(match application.and_then(|application| application.leader.as_ref()) {
        Some(unit) => json!({"result": unit}),
        None => json!({"result": "", "error": Error::not_found(format!("leader for {tag}"))}),
    })
}

fn destroy(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<DestroyAll>()?.applications, |asked| {
        let name = wire::untag("application", &asked.application_tag)?;
        let force_at = call.force_at(&call.model, asked.force, asked.max_wait);
        call.model.update(|state| {
            let info = json!({"destroyed-units": wire::unit_entities(state.units_of(name))});
            let is_leaving =
                |unit: &str| names::application_of(unit).is_ok_and(|owner| owner == name);
            let info = storage::with_losses(info, call, state, is_leaving, asked.destroy_storage);
            let offers = state.offers.values().filter(|offer| offer.application == name);
            let consumers: usize = offers.map(|offer| call.model.connections.to(offer).len()).sum();
            if consumers > 0 && !asked.force {
                let plural = if consumers == 1 { "" } else { "s" };
                return Err(Error::new(format!(
                    "cannot destroy application {name:?}: application is used by {consumers} \
                     consumer{plural}"
                )));
            }
            let application = state.application_mut(name)?;
            if !asked.dry_run {
                application.destroys_storage |= asked.destroy_storage;
                application.lifecycle.destroy(force_at);
            }
            Ok(json!({"info": wire::omit_empty(info, &["destroyed-units"])}))
        })
    }))
}
