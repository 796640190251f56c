//! The two ways to create an application: from an uploaded charm, and from the store.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, wire};
use crate::formats::names::{self, Base};
use crate::sandbox::error::{Error, Result};
use crate::sandbox::model::{Application, Code, LocalCharm, Model, Options};

const RISKS: [&str; 4] = ["stable", "candidate", "beta", "edge"];
const PLACEHOLDER_ARCHITECTURE: &str = "amd64";
const PLACEHOLDER_REVISION: u32 = 1;

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeployAll {
    applications: Vec<Deploy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Deploy {
    application: String,
    charm_url: String,
    charm_origin: Option<Origin>,
    num_units: usize,
    config: BTreeMap<String, String>,
    config_yaml: String,
    placement: Vec<Value>,
    force: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Origin {
    source: String,
    id: String,
    hash: String,
    base: WireBase,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireBase {
    name: String,
    channel: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FromRepositoryAll {
    args: Vec<FromRepository>,
}

/// Juju mixes two styles of key here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct FromRepository {
    charm_name: String,
    application_name: String,
    config_yaml: String,
    trust: bool,
    dry_run: bool,
    placement: Vec<Value>,
    base: Option<WireBase>,
    channel: String,
    revision: Option<u32>,
    #[serde(rename = "num-units")]
    num_units: Option<usize>,
}

pub fn uploaded(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<DeployAll>()?.applications, |asked| {
        deploy_uploaded(&call.model, asked).map(|()| json!({}))
    }))
}

fn deploy_uploaded(model: &Model, asked: Deploy) -> Result<()> {
    let base = asked.charm_origin.as_ref().map_or_else(no_origin, Origin::base)?;
    refuse_placement(&asked.placement)?;
    let url = &asked.charm_url;
    let charm = model.read().charms.get(url).cloned();
    let charm = charm.ok_or_else(|| Error::not_found(format!("charm {url:?}")))?;
    check_fit(model, &charm, &base, &asked)?;

    let code = Code::Local(charm);
    let options = Options::parse(&code, &asked.application, &asked.config_yaml, asked.config)?;
    let mut application = Application::new(&asked.application, code, url, base, options);
    application.scale = asked.num_units;
    model.update(|state| state.add_application(application))
}

fn check_fit(model: &Model, charm: &LocalCharm, base: &Base, asked: &Deploy) -> Result<()> {
    let charm = &charm.declared;
    // Juju leaves the version to the client, and checks the operating system alone.
    let mut systems = charm.platforms.iter().map(|platform| &platform.base.name);
    if !charm.platforms.is_empty() && !systems.any(|system| *system == base.name) {
        Err(Error::not_supported(format!("base {base} for charm {:?}", charm.name)))
    } else if charm.subordinate && asked.num_units != 0 {
        Err(Error::new("subordinate application must be deployed without units"))
    } else if charm.needs_kubernetes && !model.cloud.is_kubernetes() && !asked.force {
        Err(Error::not_supported(format!("Kubernetes charm {:?} in a machine model", charm.name)))
    } else {
        Ok(())
    }
}

pub fn from_repository(call: &Call) -> Result<Value> {
    let results = call.params::<FromRepositoryAll>()?.args.into_iter().map(|asked| {
        let (errors, info) = match deploy_placeholder(&call.model, asked) {
            Ok(info) => (Value::Null, info),
            Err(error) => (
                json!([error]),
                json!({"architecture": "", "channel": "", "name": "", "revision": 0}),
            ),
        };
        json!({"Errors": errors, "Info": info, "PendingResourceUploads": null})
    });
    Ok(json!({"Results": Value::from_iter(results)}))
}

fn deploy_placeholder(model: &Model, asked: FromRepository) -> Result<Value> {
    let charm = asked.charm_name.strip_prefix("ch:").unwrap_or(&asked.charm_name);
    if charm.contains(':') {
        return Err(Error::new(format!("unknown schema for charm URL {charm:?}")));
    } else if names::check_application(charm).is_err() {
        return Err(Error::not_valid(format!("charm name {charm:?}")));
    }
    refuse_placement(&asked.placement)?;
    let name = if asked.application_name.is_empty() { charm } else { &asked.application_name };
    let base = asked.base.map_or_else(|| Ok(Base::new("ubuntu", "24.04")), |base| base.parse())?;
    let channel = normalise_channel(&asked.channel)?;
    let revision = asked.revision.unwrap_or(PLACEHOLDER_REVISION);
    let info = json!({
        "architecture": PLACEHOLDER_ARCHITECTURE,
        "base": {"name": base.name, "channel": base.channel},
        "channel": channel,
        "name": name,
        "revision": revision,
    });

    let code = Code::Placeholder { name: charm.to_owned() };
    let mut options = Options::parse(&code, name, &asked.config_yaml, BTreeMap::new())?;
    options.trust |= asked.trust;
    let url = format!("ch:{PLACEHOLDER_ARCHITECTURE}/{charm}-{revision}");
    let mut application = Application::new(name, code, &url, base, options);
    (application.channel, application.scale) = (channel, asked.num_units.unwrap_or(1));
    if !asked.dry_run {
        model.update(|state| state.add_application(application))?;
    }
    Ok(info)
}

/// Fills in the track or the risk: `edge` is `latest/edge`, and `14` is `14/stable`.
fn normalise_channel(channel: &str) -> Result<String> {
    match *channel.split('/').collect::<Vec<_>>() {
        [""] => Ok("latest/stable".to_owned()),
        [risk] | [risk, _] if RISKS.contains(&risk) => Ok(format!("latest/{channel}")),
        [track] => Ok(format!("{track}/stable")),
        [_, risk] | [_, risk, _] if RISKS.contains(&risk) => Ok(channel.to_owned()),
        _ => Err(Error::not_valid(format!("risk in channel {channel:?}"))),
    }
}

fn refuse_placement(placement: &[Value]) -> Result<()> {
    if placement.is_empty() {
        Ok(())
    } else {
        Err(Error::not_supported("placement in the sandbox"))
    }
}

fn no_origin() -> Result<Base> {
    Err(Error::coded("bad request", "charm origin source required"))
}

impl Origin {
    fn base(&self) -> Result<Base> {
        let refuse = |message: String| Err(Error::coded("bad request", message));
        if !["local", "charm-hub"].contains(&self.source.as_str()) {
            refuse(format!("{:?} not a valid charm origin source", self.source))
        } else if self.id.is_empty() != self.hash.is_empty() {
            refuse("both the origin's ID and its hash must be set, or neither".to_owned())
        } else {
            self.base.parse()
        }
    }
}

impl WireBase {
    fn parse(&self) -> Result<Base> {
        if self.name.is_empty() || self.channel.is_empty() {
            return Err(Error::not_valid("missing base os or channel"));
        }
        Ok(Base::new(&self.name, &self.channel))
    }
}
