//! A unit's relation data.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::applications::APPLICATION;
use super::units::tag_of;
use crate::status::{Relation, Status};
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
    #[serde(skip)]
    pub own_application_data: BTreeMap<String, String>,
    #[serde(skip)]
    pub own_unit_data: BTreeMap<String, String>,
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
    /// Both sides of each relation. Juju gives a unit the far units' data, and that of one
    /// application: the far one before Juju 4, and since then its own. A far unit has the rest.
    pub async fn relation_data(
        &self,
        status: &Status,
        unit: &str,
    ) -> Result<Vec<RelationData>, Error> {
        let gives_own = self.link.session().await?.major() >= 4;
        let mut relations = self.relations_seen_by(unit).await?;
        for relation in &mut relations {
            let listed = status.relations.iter().find(|it| it.id == relation.relation_id);
            let mut applications = listed.into_iter().flat_map(Relation::applications);
            relation.cross_model |=
                applications.any(|it| status.remote_applications.contains_key(it));
            if let Some(own) = relation.units.get(unit) {
                relation.own_unit_data.clone_from(&own.data);
                relation.own_application_data.clone_from(&relation.application_data);
                continue;
            }
            let mirror = match relation.units.keys().find(|name| status.unit(name).is_some()) {
                Some(far) => self.relations_seen_by(far).await?,
                None => Vec::new(),
            };
            let mut mirror = mirror
                .into_iter()
                .find(|it| it.relation_id == relation.relation_id)
                .unwrap_or_default();
            relation.own_unit_data = mirror.units.remove(unit).unwrap_or_default().data;
            relation.own_application_data = mirror.application_data;
            if gives_own {
                std::mem::swap(&mut relation.application_data, &mut relation.own_application_data);
            }
        }
        Ok(relations)
    }

    async fn relations_seen_by(&self, unit: &str) -> Result<Vec<RelationData>, Error> {
        let reply: Bulk<Wrapped<UnitInfo>> =
            self.link.read(UNITS_INFO, &entities([tag_of(unit)])).await?;
        let mut relations = reply.only(UNITS_INFO)?.result.relation_data;
        relations.sort_by_key(|relation| relation.relation_id);
        Ok(relations)
    }
}
