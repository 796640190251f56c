//! Applying, reading and deleting objects of any kind.
//!
//! A deletion is conditional on the object's UID, so it never removes a newer object
//! of the same name.

use std::sync::Arc;

use http::StatusCode;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::Value;

use super::{Cluster, Collection, Digest, Error, Filter, Object, name_of, with_timeout};

/// How the API server begins its answers to an unknown field, and to a value that it cannot read.
const MALFORMED: [&str; 2] =
    ["failed to create typed patch object", "failed to convert new object"];

/// A server-side apply, with strict validation.
#[derive(Clone, Copy)]
pub struct Apply<'a> {
    pub manager: &'a str,
    /// Whether to take fields that another manager has set otherwise, instead of a conflict.
    pub force: bool,
    pub dry_run: bool,
}

impl Cluster {
    pub async fn object(&self, from: &Collection, name: &str) -> Result<Option<Object>, Error> {
        Ok(self.whole_object(from, name).await?.map(|object| Arc::new(from.tidy(object))))
    }

    /// Unlike [`Self::object`], this keeps a ConfigMap's or a Secret's data.
    pub async fn whole_object(
        &self,
        from: &Collection,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        from.get_whole(&self.client, name).await
    }

    pub async fn objects(&self, from: &Collection, filter: &Filter) -> Result<Vec<Object>, Error> {
        let keep: Digest<Object> = Arc::new(|object| Arc::new(object.clone()));
        let listing = from.list(&self.client, filter, &keep).await?;
        Ok(listing.objects.into_iter().map(|(_, object)| object).collect())
    }

    /// Returns the object as it is now, or as it would be after a dry run.
    pub async fn apply(
        &self,
        to: &Collection,
        object: &Value,
        how: Apply<'_>,
    ) -> Result<Value, Error> {
        let Apply { manager, force, dry_run } = how;
        let params = PatchParams { force, dry_run, ..PatchParams::apply(manager) };
        let request = to.request().patch(
            name_of(object),
            &params.validation_strict(),
            &Patch::Apply(object),
        )?;
        match with_timeout(self.client.request(request)).await {
            // Malformed objects are refused with a 500, which would look like an outage.
            Err(Error::Refused { message, .. })
                if MALFORMED.iter().any(|prefix| message.starts_with(prefix)) =>
            {
                Err(Error::Refused { status: StatusCode::BAD_REQUEST, message })
            }
            answer => answer,
        }
    }

    /// Asks for the deletion of an object that was read, and never of a later namesake.
    pub async fn delete(&self, from: &Collection, object: &Value) -> Result<(), Error> {
        let uid = object["metadata"]["uid"].as_str().map(str::to_owned);
        let params =
            DeleteParams::background().preconditions(Preconditions { uid, resource_version: None });
        let request = from.request().delete(name_of(object), &params)?;
        match with_timeout(self.client.request_text(request)).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::CONFLICT) => {
                Ok(())
            }
            answer => answer.map(drop),
        }
    }
}
