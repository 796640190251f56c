//! Adding and removing relations.

use serde_json::json;

use super::applications::APPLICATION;
use crate::formats::bundle::Endpoint;
use crate::juju::wire::{Empty, Method};
use crate::juju::{Error, Model, Refusal};

const ADD: Method = APPLICATION.method("AddRelation");
const DESTROY: Method = APPLICATION.method("DestroyRelation");

impl Model {
    /// Relates two ends, and tells whether the relation is new.
    pub async fn add_relation(
        &self,
        ends: &[Endpoint; 2],
        via_cidrs: &[String],
    ) -> Result<bool, Error> {
        let mut params = json!({"endpoints": ends.each_ref().map(Endpoint::to_string)});
        if !via_cidrs.is_empty() {
            params["via-cidrs"] = via_cidrs.into();
        }
        // Status does not show a relation's life, so the refusal must tell.
        let is_there =
            |refusal: &Refusal| refusal.is_already_exists() && !refusal.is_dying_relation();
        match self.link.call::<Empty>(ADD, &params).await {
            Err(error) if error.is(is_there) => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    /// Only starts the removal. Ids are never reused, so asking twice is harmless.
    pub async fn remove_relation(&self, id: u32, force: bool) -> Result<(), Error> {
        let params = json!({"relation-id": id, "force": force});
        self.link.call::<Empty>(DESTROY, &params).await.map(drop)
    }
}
