//! Notes that users attach to applications and machines.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::wire::{Bulk, Empty, Facade, Method, entities, or_default};
use crate::{Error, Model, Refusal};

const ANNOTATIONS: Facade = Facade { name: "Annotations", versions: &[2] };

const GET: Method = ANNOTATIONS.method("Get");
const SET: Method = ANNOTATIONS.method("Set");

pub type Annotations = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub enum Entity<'a> {
    Application(&'a str),
    Machine(&'a str),
    Unit(&'a str),
}

impl Entity<'_> {
    fn tag(self) -> String {
        match self {
            Self::Application(name) => format!("application-{name}"),
            Self::Machine(id) => format!("machine-{}", id.replace('/', "-")),
            Self::Unit(name) => super::units::tag_of(name),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AnnotationsReply {
    #[serde(deserialize_with = "or_default")]
    results: Vec<Annotated>,
}

/// One entity's annotations. Unlike in other bulk replies, the error is nested in a second one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotated {
    entity: String,
    #[serde(deserialize_with = "or_default")]
    annotations: Annotations,
    error: Value,
}

impl Model {
    /// Each entity's annotations, in the order of `of`. An entity that was just removed has none.
    pub async fn annotations(&self, of: &[Entity<'_>]) -> Result<Vec<Annotations>, Error> {
        if of.is_empty() {
            return Ok(Vec::new());
        }
        let reply: AnnotationsReply =
            self.link.read(GET, &entities(of.iter().map(|entity| entity.tag()))).await?;
        let mut by_tag = BTreeMap::new();
        for Annotated { entity, annotations, error } in reply.results {
            match Refusal::deserialize(&error["error"]) {
                Ok(refusal) if !refusal.is_not_found() => return Err(refusal.of(GET.name)),
                _ => by_tag.insert(entity, annotations),
            };
        }
        Ok(of.iter().map(|entity| by_tag.get(&entity.tag()).cloned().unwrap_or_default()).collect())
    }

    /// Whether all these exist. Juju has no call for that, and this one costs far less than a status.
    pub async fn has_all(&self, wanted: &[Entity<'_>]) -> Result<bool, Error> {
        let reply: AnnotationsReply =
            self.link.read(GET, &entities(wanted.iter().map(|entity| entity.tag()))).await?;
        let found = reply.results.iter().filter(|it| it.error["error"].is_null());
        Ok(found.count() == wanted.len())
    }

    /// Sets annotations. An empty value removes its key. The call is idempotent.
    pub async fn annotate(&self, entity: Entity<'_>, changes: &Annotations) -> Result<(), Error> {
        let params = json!({"annotations": [{"entity": entity.tag(), "annotations": changes}]});
        // The reply has an item for each failure, and none for a success.
        let reply: Bulk<Empty> = self.link.call(SET, &params).await?;
        reply.all().try_for_each(|item| item.map(drop)).map_err(|refusal| refusal.of(SET.name))
    }
}
