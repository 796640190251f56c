//! A unit's relation data.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::applications::APPLICATION;
use super::units::tag_of;
use crate::wire::{Bulk, Method, Wrapped, entities, or_default};
use crate::{Error, Model};

const UNITS_INFO: Method = APPLICATION.method("UnitsInfo");

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct UnitInfo {
    #[serde(deserialize_with = "or_default")]
    relation_data: Vec<RelationData>,
}

/// It has no `Debug`, as charms put passwords here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct RelationData {
    pub relation_id: u32,
    pub endpoint: String,
    pub related_endpoint: String,
    pub cross_model: bool,
    #[serde(rename = "ApplicationData", deserialize_with = "or_default")]
    pub application_data: BTreeMap<String, String>,
    #[serde(rename = "unit-relation-data", deserialize_with = "or_default")]
    pub units: BTreeMap<String, UnitData>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UnitData {
    #[serde(rename = "InScope")]
    pub in_scope: bool,
    #[serde(rename = "UnitData", deserialize_with = "or_default")]
    pub data: BTreeMap<String, String>,
}

impl Model {
    pub async fn relation_data(&self, unit: &str) -> Result<Vec<RelationData>, Error> {
        let reply: Bulk<Wrapped<UnitInfo>> =
            self.link.read(UNITS_INFO, &entities([tag_of(unit)])).await?;
        let mut relations = reply.only(UNITS_INFO)?.result.relation_data;
        relations.sort_by_key(|relation| relation.relation_id);
        Ok(relations)
    }
}
