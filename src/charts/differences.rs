//! How a release's objects differ from a revision's, as the API's changes.

use std::collections::HashMap;

use formats::chart::manifest::Object;
use formats::listing;
use futures::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use kubernetes::{Error, FieldChange, changed_fields};
use serde_json::Value;

use super::history::Revision;
use super::remote::{Placed, READS_AT_ONCE, Remote, asks_to_stay};
use crate::failure::Failure;
use crate::proto::{self, Change, ChangeAspect, ChangeEffect, ValueChange};

const MAX_FIELDS: usize = 40;
/// The kinds whose removal may cost data.
const DESTRUCTIVE: [&str; 5] = [
    "PersistentVolumeClaim",
    "PersistentVolume",
    "Namespace",
    "StatefulSet",
    "CustomResourceDefinition",
];

/// What one revision changed of the manifest before it. This asks nothing of the cluster.
pub async fn between(
    namespace: &str,
    old: Option<&Revision>,
    new: &Revision,
) -> Result<Vec<Change>, Failure> {
    let old = if let Some(old) = old { old.objects().await? } else { Vec::new() };
    let (new, namespace) = (new.objects().await?, namespace.to_owned());
    let compare = move || {
        let mut earlier: HashMap<_, _> =
            old.iter().map(|it| (it.identity(&namespace), it)).collect();
        let of_new = |object| match earlier.remove(&Object::identity(object, &namespace)) {
            None => Some(added(object)),
            Some(was) => updated(object, changed_fields(&was.0, &object.0), false),
        };
        let mut changes = Vec::from_iter(new.iter().filter_map(of_new));
        changes.extend(
            old.iter().filter(|it| earlier.contains_key(&it.identity(&namespace))).map(removed),
        );
        changes
    };
    Ok(tokio::task::spawn_blocking(compare).await?)
}

impl Remote<'_> {
    /// What would change on the cluster if `wanted` were applied, and `leaving` removed. The API
    /// server works out each object's next form, so its defaults are no difference.
    pub async fn differences(
        &self,
        wanted: &[Placed],
        leaving: &[Placed],
        show_values: bool,
    ) -> Result<Vec<Change>, Failure> {
        let comparisons =
            Vec::from_iter(wanted.iter().map(|placed| self.compare(placed, show_values)));
        let compared: Vec<_> =
            stream::iter(comparisons).buffered(READS_AT_ONCE).try_collect().await?;
        let mut changes = Vec::from_iter(compared.into_iter().flatten());
        for placed in leaving {
            if self.live(placed).await?.is_some_and(|live| self.owns(&live) && !asks_to_stay(&live))
            {
                changes.push(removed(&placed.object));
            }
        }
        Ok(changes)
    }

    async fn compare(&self, placed: &Placed, show_values: bool) -> Result<Option<Change>, Error> {
        let Placed { object, collection } = placed;
        let live = self.live(placed).await?;
        let Some(live) = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null()) else {
            return Ok(Some(added(object)));
        };
        let next = match self.try_applying(placed).await {
            // The API server's reason may quote the object's data.
            Err(error)
                if error.is(StatusCode::UNPROCESSABLE_ENTITY)
                    || error.is(StatusCode::BAD_REQUEST) =>
            {
                let description = format!("change {object} in a way that the API server refuses");
                return Ok(Some(change(ChangeEffect::Update, object, description)));
            }
            next => next?,
        };
        let fields = self.read(|| self.cluster.changes_between(collection, &live, &next)).await?;
        Ok(updated(object, fields, show_values))
    }
}

pub fn added(object: &impl std::fmt::Display) -> Change {
    change(ChangeEffect::Add, object, format!("add {object}"))
}

pub fn hook(event: &str, object: &Object) -> Change {
    let stem = if object.name().is_empty() { object.text("/metadata/generateName") } else { "" };
    let run = change(ChangeEffect::Add, object, format!("run the {event} hook {object}{stem}"));
    Change { aspect: ChangeAspect::Hook.into(), ..run }
}

/// The drift of a release of which another tool has made a later revision.
pub fn overtaken(own: &Revision, other: &Revision) -> Change {
    let [old, new] = [own, other].map(|it| Value::Object(it.release.values.clone()));
    // Values are nested, so that none of their keys is taken for an object's `status`.
    let [old, new] = [old, new].map(|values| serde_json::json!({"values": values}));
    let keys =
        Vec::from_iter(changed_fields(&old, &new).into_iter().take(MAX_FIELDS).map(|it| it.path));
    let chart = &other.release.chart.metadata;
    let description = format!(
        "go back from revision {}, which another tool made with {} {} (changed: {})",
        other.number(),
        chart.name,
        chart.version,
        listing(&keys)
    );
    let subject = format!("revision {}", other.number());
    Change {
        aspect: ChangeAspect::Release.into(),
        keys,
        ..change(ChangeEffect::Update, &subject, description)
    }
}

fn removed(object: &Object) -> Change {
    let destructive = DESTRUCTIVE.contains(&object.kind());
    Change { destructive, ..change(ChangeEffect::Remove, object, format!("remove {object}")) }
}

fn updated(object: &Object, mut fields: Vec<FieldChange>, show_values: bool) -> Option<Change> {
    fields.first()?;
    let description = format!("change {object}: {}", listing(fields.iter().map(|it| &it.path)));
    fields.truncate(MAX_FIELDS);
    let keys = fields.iter().map(|field| field.path.clone()).collect();
    let shown = |value: Value| (!value.is_null()).then(|| proto::to_value(value));
    let values = fields.into_iter().filter(|_| show_values && !object.is("", "Secret"));
    let values = values.map(|FieldChange { path, old, new }| ValueChange {
        key: path,
        old_value: shown(old),
        new_value: shown(new),
    });
    Some(Change {
        keys,
        values: values.collect(),
        ..change(ChangeEffect::Update, object, description)
    })
}

fn change(effect: ChangeEffect, subject: &impl std::fmt::Display, description: String) -> Change {
    Change {
        effect: effect.into(),
        aspect: ChangeAspect::Object.into(),
        subject: subject.to_string(),
        description,
        stage: 1,
        ..Change::default()
    }
}
