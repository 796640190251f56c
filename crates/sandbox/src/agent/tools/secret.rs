//! The tools for secrets: a charm's own, and those that it has been granted.

use base64::prelude::{BASE64_STANDARD, Engine};
use formats::names::unit_order;
use serde_json::{Value, json};

use super::unit::led_application;
use super::{Arguments, relation};
use crate::Series;
use crate::agent::context::Context;
use crate::error::{Error, Result};
use crate::model::{Consumer, Content, Secret, State};

pub fn add(context: &Context, arguments: &Arguments) -> Result<Value> {
    let content = content(arguments, 0)?;
    if content.is_empty() {
        return Err(Error::new("missing secret value or filename"));
    }
    let [label, description] =
        ["label", "description"].map(|flag| arguments.flag(flag).unwrap_or_default().to_owned());
    let uri = change(context, |state| {
        let owner = match arguments.flag("owner") {
            Some("unit") => &context.unit,
            _ => led_application(state, context)?,
        };
        state.secrets.create(Some(owner.to_owned()), label, description, content)
    })?;
    let in_full = uri.replace("secret:", &format!("secret://{}/", context.model.uuid));
    context.report.lock().writes.new_secrets.push(uri);
    Ok(in_full.into())
}

pub fn get(context: &Context, arguments: &Arguments) -> Result<Value> {
    let content = change(context, |state| {
        let uri = named(state, context, arguments)?;
        let secret = state.secrets.get_mut(&uri)?;
        let latest = secret.latest_revision();
        let mut revision = latest;
        if !is_own(secret, context) {
            if !secret.readers.iter().any(|reader| is_self(reader, context)) {
                return Err(Error::permission_denied());
            }
            let first = Consumer { revision: latest, label: String::new() };
            let consumer = secret.consumers.entry(context.unit.clone()).or_insert(first);
            arguments.flag("label").inspect(|label| (*label).clone_into(&mut consumer.label));
            if arguments.is_on("refresh") {
                consumer.revision = latest;
            } else if !arguments.is_on("peek") {
                revision = consumer.revision;
            }
        }
        let found = secret.revisions.get(&revision).map(|it| it.content.clone());
        found.ok_or_else(|| Error::not_found(format!("secret revision {uri}/{revision}")))
    })?;
    let text = |value: &String| {
        String::from_utf8_lossy(&BASE64_STANDARD.decode(value).unwrap_or_default()).into_owned()
    };
    let by_label =
        arguments.first().filter(|word| is_key(word) && arguments.flag("label").is_some());
    let key = arguments.words.get(1).map(String::as_str).or(by_label);
    let Some(key) = key else {
        return Ok(content.iter().map(|(key, value)| (key, text(value))).collect());
    };
    let value = key
        .strip_suffix("#base64")
        .map_or_else(|| content.get(key).map(text), |key| content.get(key).cloned());
    value.map(Value::from).ok_or_else(|| Error::not_found(format!("secret key value {key:?}")))
}

pub fn set(context: &Context, arguments: &Arguments) -> Result<Value> {
    let content = content(arguments, 1)?;
    change(context, |state| {
        let uri = managed(state, context, arguments)?;
        let (owner, label) = (state.secrets.get(&uri)?.owner.clone(), arguments.flag("label"));
        state.secrets.check_label(owner.as_deref(), label.unwrap_or_default(), &uri)?;
        let secret = state.secrets.get_mut(&uri)?;
        label.inspect(|label| (*label).clone_into(&mut secret.label));
        arguments.flag("description").inspect(|text| (*text).clone_into(&mut secret.description));
        if !content.is_empty() {
            secret.revise(content)?;
        }
        Ok(Value::Null)
    })
}

pub fn grant(context: &Context, arguments: &Arguments) -> Result<Value> {
    let reader = reader(context, arguments)?;
    change(context, |state| {
        state
            .secrets
            .get_mut(&managed(state, context, arguments)?)
            .map(|it| it.readers.insert(reader))
    })?;
    Ok(Value::Null)
}

pub fn revoke(context: &Context, arguments: &Arguments) -> Result<Value> {
    // Here `--app` takes a name, which is left among the words.
    let reader = arguments.words.iter().find(|word| arguments.is_on("app") && is_key(word));
    let reader = reader.cloned().map_or_else(|| self::reader(context, arguments), Ok)?;
    change(context, |state| {
        state
            .secrets
            .get_mut(&managed(state, context, arguments)?)
            .map(|it| it.readers.remove(&reader))
    })?;
    Ok(Value::Null)
}

pub fn remove(context: &Context, arguments: &Arguments) -> Result<Value> {
    let revisions =
        Vec::from_iter(arguments.flag("revision").and_then(|number| number.parse().ok()));
    change(context, |state| {
        state.secrets.remove(&managed(state, context, arguments)?, &revisions)
    })?;
    Ok(Value::Null)
}

pub fn ids(context: &Context, _: &Arguments) -> Result<Value> {
    change(context, |state| {
        let managed = state.secrets.all().filter(|(_, secret)| may_manage(state, secret, context));
        Ok(managed.map(|(uri, _)| uri.trim_start_matches("secret:")).collect())
    })
}

pub fn info(context: &Context, arguments: &Arguments) -> Result<Value> {
    change(context, |state| {
        let uri = managed(state, context, arguments)?;
        let secret = state.secrets.get(&uri)?;
        let owner =
            if secret.owner.as_ref() == Some(&context.unit) { "unit" } else { "application" };
        Ok(json!({uri.trim_start_matches("secret:"): {
            "revision": secret.latest_revision(), "label": secret.label, "owner": owner,
            "description": secret.description,
        }}))
    })
}

fn change<T>(context: &Context, change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
    if context.model.series == Series::V2_9 {
        return Err(Error::new("Juju 2.9 has no secrets"));
    }
    context.model.update(change)
}

fn is_key(word: &str) -> bool {
    !word.starts_with("secret:")
}

fn is_self(name: &str, context: &Context) -> bool {
    name == context.unit || name == unit_order(&context.unit).0
}

fn is_own(secret: &Secret, context: &Context) -> bool {
    secret.owner.as_deref().is_some_and(|owner| is_self(owner, context))
}

fn may_manage(state: &State, secret: &Secret, context: &Context) -> bool {
    secret.owner.as_ref() == Some(&context.unit)
        || is_own(secret, context) && led_application(state, context).is_ok()
}

/// The URI of the secret that is named by one, or by the label that this unit knows it by.
fn named(state: &State, context: &Context, arguments: &Arguments) -> Result<String> {
    let label = arguments.flag("label");
    let uri = arguments
        .words
        .iter()
        .find(|word| !is_key(word))
        .or(arguments.words.first().filter(|_| label.is_none()));
    if let Some(uri) = uri {
        return state.secrets.identify(uri, "");
    }
    let label = label.ok_or_else(|| Error::new("require either a secret URI or label"))?;
    let has_label = |secret: &Secret| {
        is_own(secret, context) && secret.label == label
            || secret.consumers.get(&context.unit).is_some_and(|it| it.label == label)
    };
    let found = state.secrets.all().find(|(_, secret)| has_label(secret));
    found
        .map(|(uri, _)| uri.clone())
        .ok_or_else(|| Error::not_found(format!("consumer label {label:?}")))
}

fn managed(state: &State, context: &Context, arguments: &Arguments) -> Result<String> {
    let uri = named(state, context, arguments)?;
    let is_managed = may_manage(state, state.secrets.get(&uri)?, context);
    is_managed.then(|| uri.clone()).ok_or_else(|| Error::not_found(format!("secret {uri:?}")))
}

fn reader(context: &Context, arguments: &Arguments) -> Result<String> {
    let far = || Ok(relation::chosen(context, arguments)?.1.far_application.clone());
    arguments.flag("unit").map_or_else(far, |unit| Ok(unit.to_owned()))
}

fn content(arguments: &Arguments, skipped: usize) -> Result<Content> {
    let encode = |(key, value): (String, String)| match key.split_once('#') {
        Some((key, "base64")) => (key.to_owned(), value),
        Some((key, "file")) => (
            key.to_owned(),
            BASE64_STANDARD.encode(arguments.files.get(&value).map_or(&[][..], |it| it)),
        ),
        _ => (key, BASE64_STANDARD.encode(value)),
    };
    Ok(arguments.settings(skipped)?.into_iter().map(encode).collect())
}
