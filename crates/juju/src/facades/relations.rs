//! Adding and removing relations.

use formats::bundle::Endpoint;
use serde_json::json;

use super::applications::APPLICATION;
use crate::wire::{Empty, Method};
use crate::{Error, Model};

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
        let Err(error) = self.link.call::<Empty>(ADD, &params).await else { return Ok(true) };
        // Status does not show a relation's life, so only the refusal tells whether it is dying. A
        // refusal with no code may be about something else, so status must confirm the relation.
        let is_there = error
            .is(|refusal| refusal.is_already_exists() && !refusal.is_dying_relation())
            && (error.is(|refusal| !refusal.code.is_empty())
                || self.full_status().await?.relations_between(ends).next().is_some());
        if is_there { Ok(false) } else { Err(error) }
    }

    /// Only starts the removal. Relation ids are never reused, so a retry is safe.
    pub async fn remove_relation(&self, id: u32, force: bool) -> Result<(), Error> {
        let params = json!({"relation-id": id, "force": force});
        self.link.call::<Empty>(DESTROY, &params).await.map(drop)
    }
}
