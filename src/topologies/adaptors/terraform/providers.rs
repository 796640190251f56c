//! Where an application's machines are: the provider blocks, as its templates gave them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tools::terraform::State;
use tosca::terraform::Cloud;

use super::Settings;
use crate::failure::{Failure, Reason};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Providers(BTreeMap<Cloud, Value>);

impl Providers {
    pub fn of(main: &Value) -> Self {
        let block =
            |cloud: Cloud| Some((cloud, main.get("provider")?.get(cloud.provider())?.clone()));
        Self(Cloud::ALL.into_iter().filter_map(block).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Cloud, &Value)> {
        self.0.iter().map(|(&cloud, arguments)| (cloud, arguments))
    }

    /// Adds the earlier providers that still have resources, as Terraform needs them to
    /// destroy those.
    pub fn keeping(mut self, earlier: &Self, state: &State) -> Result<Self, Failure> {
        for (cloud, arguments) in earlier.iter().filter(|(cloud, _)| state.uses(cloud.provider())) {
            // With other arguments, Terraform would not find the machines and would forget them.
            if *self.0.entry(cloud).or_insert_with(|| arguments.clone()) != *arguments {
                return Err(Reason::ChangeNotPossible.because(format!(
                    "the {cloud} region, endpoint or project cannot change while there are \
                     machines there; first update to a template without them, or undeploy"
                )));
            }
        }
        Ok(self)
    }

    /// Writes the provider blocks into a configuration. The operator's arguments take precedence.
    pub fn write_into(&self, main: &mut Value, settings: &Settings) -> Result<(), Failure> {
        for (cloud, arguments) in self.iter() {
            let (name, operators) = (cloud.provider(), &settings.cloud(cloud)?.provider);
            overlay(
                main,
                json!({"terraform": {"required_providers": {name: cloud.requirement()}}}),
            );
            overlay(main, json!({"provider": {name: arguments}}));
            overlay(main, json!({"provider": {name: operators}}));
        }
        Ok(())
    }
}

fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, top) => *base = top,
    }
}
