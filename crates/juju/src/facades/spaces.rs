//! Network spaces, their subnets, and the endpoints that are bound to them.

use std::collections::BTreeMap;

use formats::listing;
use serde::Deserialize;
use serde_json::{Value, json};

use super::applications::APPLICATION;
use crate::wire::{Bulk, Empty, Facade, Method, or_default};
use crate::{Error, Model, Refusal};

const SPACES: Facade = Facade { name: "Spaces", versions: &[6] };
const LIST: Method = SPACES.method("ListSpaces");
const CREATE: Method = SPACES.method("CreateSpaces");
const MOVE: Method = SPACES.method("MoveSubnets");
const REMOVE: Method = SPACES.method("RemoveSpace");
const BY_CIDR: Method = Facade { name: "Subnets", versions: &[5] }.method("SubnetsByCIDR");
const BIND: Method = APPLICATION.method("MergeBindings");

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Space {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub subnets: Vec<Subnet>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Subnet {
    pub cidr: String,
    pub provider_id: String,
    #[serde(deserialize_with = "or_default")]
    pub zones: Vec<String>,
    /// Only a search by CIDR gives it.
    id: String,
}

/// What keeps a space from being removed. Juju does not call that an error.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Users {
    #[serde(deserialize_with = "or_default")]
    bindings: Vec<Entity>,
    #[serde(deserialize_with = "or_default")]
    constraints: Vec<Entity>,
    #[serde(deserialize_with = "or_default")]
    controller_settings: Vec<String>,
}

#[derive(Deserialize)]
struct Entity {
    tag: String,
}

impl Model {
    pub async fn spaces(&self) -> Result<Vec<Space>, Error> {
        let reply: Bulk<Space> = self.link.read(LIST, &json!({})).await?;
        reply.all().map(|space| space.map_err(|refusal| refusal.of(LIST.name))).collect()
    }

    pub async fn create_space(&self, name: &str, cidrs: &[String]) -> Result<(), Error> {
        let space = json!({"space-tag": tag_of(name), "cidrs": cidrs, "public": true});
        let reply: Bulk<Empty> = self.link.call(CREATE, &json!({"spaces": [space]})).await?;
        reply.only(CREATE).map(drop)
    }

    /// The call is idempotent.
    pub async fn move_subnets(&self, space: &str, cidrs: &[String]) -> Result<(), Error> {
        let found: Bulk<Space> = self.link.read(BY_CIDR, &json!({"cidrs": cidrs})).await?;
        let found: Vec<_> =
            found.all().collect::<Result<_, _>>().map_err(|it| it.of(BY_CIDR.name))?;
        let subnets = found.iter().flat_map(|matches| &matches.subnets);
        let tags: Value = subnets.map(|subnet| format!("subnet-{}", subnet.id)).collect();
        let argument = json!({"space-tag": tag_of(space), "subnets": tags, "force": false});
        let reply: Bulk<Empty> = self.link.call(MOVE, &json!({"args": [argument]})).await?;
        reply.only(MOVE).map(drop)
    }

    pub async fn remove_space(&self, name: &str) -> Result<(), Error> {
        let params = json!({"space-param": [{"space": {"tag": tag_of(name)}}]});
        let reply: Bulk<Users> = self.link.call(REMOVE, &params).await?;
        let Users { bindings, constraints, controller_settings: mut users } = reply.only(REMOVE)?;
        for (what, entities) in [("bindings", bindings), ("constraints", constraints)] {
            users.extend(
                entities.iter().map(|it| format!("the {what} of {}", it.tag.replacen('-', " ", 1))),
            );
        }
        if users.is_empty() {
            return Ok(());
        }
        let message = format!("space {name} is named in {}", listing(users));
        Err(Refusal { message, code: String::new() }.of(REMOVE.name))
    }

    /// The call is idempotent.
    pub async fn bind(
        &self,
        application: &str,
        bindings: &BTreeMap<String, String>,
        force: bool,
    ) -> Result<(), Error> {
        let tag = format!("application-{application}");
        let argument = json!({"application-tag": tag, "bindings": bindings, "force": force});
        let reply: Bulk<Empty> = self.link.call(BIND, &json!({"args": [argument]})).await?;
        reply.only(BIND).map(drop)
    }
}

fn tag_of(space: &str) -> String {
    format!("space-{space}")
}
