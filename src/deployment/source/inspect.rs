//! A source in the API's terms, with nothing deployed.

use formats::bundle::{CharmSource, PartialApplication, Purpose};
use formats::charm::Charm;
use serde_json::Value;

use super::{Amendments, Fetched, Reading};
use crate::failure::Failure;
use crate::proto;
use crate::proto::InspectResponse;

impl Fetched {
    /// Describes the source. Call this on a blocking thread.
    pub fn inspect(self, amendments: Amendments) -> Result<InspectResponse, Failure> {
        let Reading { outline, charms, readme, .. } = self.read(amendments, Purpose::Inspect)?;
        let applications = outline.applications.into_iter().map(|(name, sketch)| {
            let local = match &sketch.charm {
                Some(CharmSource::Local(path)) => charms.get(path).map(|local| &local.charm),
                _ => None,
            };
            application(name, sketch, local)
        });
        let relations = outline.relations.iter().map(|ends| proto::InspectedRelation {
            endpoints: ends.iter().map(ToString::to_string).collect(),
        });
        let machines = outline.machines.into_iter().map(|(key, machine)| proto::InspectedMachine {
            key,
            base: machine.base.map(|base| base.to_string()).unwrap_or_default(),
            constraints: Some(proto::to_struct(machine.constraints.0)),
        });
        Ok(InspectResponse {
            chart: None,
            description: outline.description,
            kubernetes: outline.kubernetes
                || charms.values().any(|local| local.charm.needs_kubernetes),
            overlay: outline.is_overlay,
            applications: applications.collect(),
            relations: relations.collect(),
            machines: machines.collect(),
            consumed_offers: outline
                .saas
                .into_iter()
                .map(|(name, url)| (name, url.to_string()))
                .collect(),
            removes: outline.removes,
            warnings: outline.warnings,
            readme,
        })
    }
}

fn application(
    name: String,
    sketch: PartialApplication,
    local: Option<&Charm>,
) -> proto::InspectedApplication {
    let PartialApplication { charm, base, units, options, trust, resources, provisions } = sketch;
    let (charm, channel, revision) = match charm {
        Some(CharmSource::Charmhub(it)) => (format!("ch:{}", it.name), it.channel, it.revision),
        Some(CharmSource::Local(path)) => (path, None, None),
        None => Default::default(),
    };
    proto::InspectedApplication {
        name,
        charm,
        channel: channel.unwrap_or_default(),
        revision,
        base: base.map(|base| base.to_string()).unwrap_or_default(),
        units,
        options: Some(proto::to_struct(options)),
        trust,
        resources: resources.into_keys().collect(),
        offers: provisions.offers.into_keys().collect(),
        declared: local.map(declared),
    }
}

fn declared(charm: &Charm) -> proto::InspectedCharm {
    let options = charm.options.iter().map(|(name, option)| {
        let view = proto::CharmOption {
            r#type: format!("{:?}", option.kind).to_lowercase(),
            description: option.description.clone().unwrap_or_default(),
            default_value: Some(option.default.clone())
                .filter(|value| !value.is_null())
                .map(proto::to_value),
            source: String::new(),
        };
        (name.clone(), view)
    });
    let actions =
        charm.actions.iter().map(|(name, spec)| (name.clone(), Value::from(spec.clone())));
    proto::InspectedCharm {
        name: charm.name.clone(),
        summary: charm.summary.clone(),
        subordinate: charm.subordinate,
        options: options.collect(),
        actions: Some(proto::to_struct(actions.collect())),
    }
}
