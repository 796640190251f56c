//! The Application facade. Its larger subjects have files of their own.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::wire::{self, Entity};
use super::{Call, Facade, Socket, application_config, consume, deploy, refresh, relations, units};
use crate::sandbox::Series;
use crate::sandbox::error::{Error, Result};
use crate::sandbox::model::{Application, EXTERNAL_HOSTNAME, Exposure};

pub const FACADE: Facade = Facade {
    name: "Application",
    socket: Socket::Model,
    versions: |series| match series {
        Series::V2_9 => &[15],
        Series::V3_6 | Series::V4_0 => &[19, 20, 21, 22],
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
        ("Expose", Plain(expose)),
        ("Get", Plain(application_config::get)),
        ("GetCharmURLOrigin", Plain(refresh::get_origin)),
        ("GetConstraints", Plain(get_constraints)),
        ("Leader", Plain(leader)),
        ("ResolveUnitErrors", Plain(units::resolve)),
        ("ScaleApplications", Plain(units::scale)),
        ("SetCharm", Plain(refresh::set_charm)),
        ("SetConfigs", Plain(application_config::set)),
        ("Unexpose", Plain(unexpose)),
        ("UnsetApplicationsConfig", Plain(application_config::unset)),
    ],
};

const EVERYWHERE: [&str; 2] = ["0.0.0.0/0", "::/0"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub application: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Exposing<Endpoints: Default> {
    application: String,
    exposed_endpoints: Endpoints,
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

fn get_constraints(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        let state = call.model.read();
        Ok(json!({"constraints": state.application(wire::untag("application", tag)?)?.constraints}))
    })
}

fn expose(call: &Call) -> Result<Value> {
    let Exposing::<BTreeMap<String, Exposure>> { application, mut exposed_endpoints } =
        call.params()?;
    if exposed_endpoints.is_empty() {
        exposed_endpoints.insert(String::new(), Exposure::default());
    }
    for exposure in exposed_endpoints.values_mut() {
        if exposure.expose_to_spaces.is_empty() && exposure.expose_to_cidrs.is_empty() {
            exposure.expose_to_cidrs = EVERYWHERE.map(str::to_owned).into();
        }
    }
    let needs_hostname = call.model.cloud.is_kubernetes() && call.series() < Series::V4_0;
    call.model.update(|state| {
        let application = state.application_mut(&application)?;
        if needs_hostname && application.options.external_hostname.is_none() {
            return Err(Error::new(format!(
                "cannot expose a container application without a {EXTERNAL_HOSTNAME:?} value set"
            )));
        }
        exposed_endpoints.keys().try_for_each(|name| check_endpoint(application, name))?;
        application.exposed.extend(exposed_endpoints);
        Ok(json!({}))
    })
}

fn unexpose(call: &Call) -> Result<Value> {
    let Exposing::<Vec<String>> { application, exposed_endpoints: names } = call.params()?;
    call.model.update(|state| {
        let exposed = &mut state.application_mut(&application)?.exposed;
        if let Some(name) = names.iter().find(|name| !exposed.contains_key(*name)) {
            return Err(Error::new(format!("endpoint {name:?} is not exposed")));
        }
        exposed.retain(|name, _| !names.is_empty() && !names.contains(name));
        Ok(json!({}))
    })
}

fn check_endpoint(application: &Application, name: &str) -> Result<()> {
    let charm = application.code.local();
    if name.is_empty() || charm.is_none_or(|charm| charm.declared.endpoints.contains_key(name)) {
        return Ok(());
    }
    Err(Error::not_found(format!("endpoint {name:?}")))
}

fn destroy(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<DestroyAll>()?.applications, |asked| {
        let name = wire::untag("application", &asked.application_tag)?;
        let force_at = call.force_at(&call.model, asked.force, asked.max_wait);
        call.model.update(|state| {
            let info = json!({"destroyed-units": wire::unit_entities(state.units_of(name))});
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
                application.fate.destroy(force_at);
            }
            Ok(json!({"info": wire::omit_empty(info, &["destroyed-units"])}))
        })
    }))
}
