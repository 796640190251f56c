//! The calls behind the changes that need no charm, unit or machine.

use std::collections::BTreeMap;

use formats::bundle::Audience;
use juju::status::Status;
use juju::{Controller, Entity, Error, Exposure, Model, Refusal};
use serde_json::Map;

use super::{Applier, Deployer};
use crate::failure::Failure;
use crate::inventory::workloads::{Action, Change};

impl Applier<'_> {
    /// Makes a relation, an offer or a consumed offer, once.
    pub(super) async fn connect(&self, step: &str, change: &Change) -> Result<(), Failure> {
        let (Deployer { operation, model, .. }, name) = (self.deployer, &change.subject);
        let controller = &self.deployer.controller()?;
        let is_there = |status: &Status| match &change.action {
            // Only a relation that names both its endpoints can be told from another of the pair.
            Action::Relate(ends) => {
                ends.iter().all(|end| end.name.is_some())
                    && status.relations_between(ends).next().is_some()
            }
            Action::Offer { .. } => status.offers.contains_key(name),
            _ => status.remote_applications.contains_key(name),
        };
        let source = match &change.action {
            Action::Consume(url) => url.controller.as_deref(),
            _ => None,
        };
        let source = &self.deployer.controllers.get(source.unwrap_or(controller.name()))?;
        let look = || async { Ok(is_there(&*model.status().await?).then_some(())) };
        let act = || async {
            match &change.action {
                Action::Relate(ends) => model.add_relation(ends, &[]).await.map(drop),
                Action::Offer { application, endpoints } => {
                    controller
                        .create_offer(&self.deployer.place.uuid, name, application, endpoints)
                        .await
                }
                Action::Consume(url) => {
                    model.consume(&source.consume_details(url).await?, url, name).await
                }
                _ => Ok(()),
            }
        };
        let made = operation.reconcile(step, look, act).await;
        made.map_err(|error| self.deployer.failure(&change.describe(), error))
    }

    /// Makes an idempotent change.
    pub(super) async fn adjust(
        &self,
        controller: &Controller,
        change: &Change,
    ) -> Result<(), Error> {
        let (model, name) = (&self.deployer.model, change.subject.as_str());
        let removal = self.options.removal;
        let offer = async || {
            let mut offers = controller.offers(&self.deployer.place.name).await?.into_iter();
            Ok::<_, Error>(offers.find(|offer| offer.offer_name == name))
        };
        match &change.action {
            Action::SetOptions(options) => model.set_options(name, options).await,
            Action::ResetOptions(keys) => reset_options(model, name, keys).await,
            Action::Trust(trust) => {
                model.set_options(name, &Map::from_iter([("trust".into(), (*trust).into())])).await
            }
            Action::Constrain { all, .. } => model.set_constraints(name, all).await,
            Action::Bind(bindings) => self.bind(name, bindings.clone()).await,
            Action::Expose(endpoints) => expose(model, name, endpoints).await,
            Action::Unexpose(endpoints) => {
                unexpose(model, &*model.status().await?, name, endpoints).await
            }
            Action::Annotate(notes) => model.annotate(Entity::Application(name), notes).await,
            Action::AnnotateMachine(notes) => match self.machines().get(name) {
                Some(id) => model.annotate(Entity::Machine(id), notes).await,
                None => Ok(()),
            },
            Action::Scale { to, .. } => model.scale(name, *to, removal.force).await,
            Action::Grant(users) => {
                let absent = || Error::Misfit(format!("offer {name} has gone"));
                let offer = offer().await?.ok_or_else(absent)?;
                for (user, access) in users {
                    controller.set_offer_access(&offer, user, access.as_deref()).await?;
                }
                Ok(())
            }
            Action::Withdraw => match offer().await? {
                Some(offer) => controller.remove_offer(&offer.offer_url, false).await,
                None => Ok(()),
            },
            Action::Remove => unless_gone(model.destroy_application(name, removal).await),
            Action::Unrelate { id, .. } => {
                unless_gone(model.remove_relation(*id, removal.force).await)
            }
            Action::StopConsuming => unless_gone(model.stop_consuming(name, removal.force).await),
            _ => Err(Error::Misfit(format!("to {} is not safe to repeat", change.describe()))),
        }
    }

    /// Binds endpoints. It skips those that a refresh has removed, unless the workload names them.
    async fn bind(&self, name: &str, mut bindings: BTreeMap<String, String>) -> Result<(), Error> {
        let model = &self.deployer.model;
        let has = model.application_config(name).await?.bindings;
        let named = self.wanted.applications.get(name).map(|app| &app.provisions.bindings);
        bindings.retain(|end, _| {
            has.contains_key(end) || named.is_some_and(|named| named.contains_key(end))
        });
        model.bind(name, &bindings, false).await
    }
}

/// Juju refuses an option that a refresh has taken away.
async fn reset_options(model: &Model, name: &str, keys: &[String]) -> Result<(), Error> {
    let config = model.application_config(name).await?;
    let mut keys = keys.to_vec();
    keys.retain(|key| config.charm.contains_key(key) || config.juju.contains_key(key));
    if keys.is_empty() { Ok(()) } else { model.reset_options(name, &keys).await }
}

async fn expose(
    model: &Model,
    name: &str,
    endpoints: &BTreeMap<String, Audience>,
) -> Result<(), Error> {
    for (endpoint, Audience { cidrs, spaces }) in endpoints {
        let exposure = Exposure {
            endpoints: vec![endpoint.clone()],
            cidrs: cidrs.iter().cloned().collect(),
            spaces: spaces.iter().cloned().collect(),
        };
        model.expose(name, &exposure).await?;
    }
    Ok(())
}

/// Juju refuses an endpoint that an earlier try has unexposed.
async fn unexpose(
    model: &Model,
    status: &Status,
    name: &str,
    endpoints: &[String],
) -> Result<(), Error> {
    let exposed = status.applications.get(name).map(|app| app.exposure()).unwrap_or_default();
    let (going, staying): (Vec<_>, Vec<_>) =
        exposed.into_keys().partition(|endpoint| endpoints.contains(endpoint));
    match (going.is_empty(), staying.is_empty()) {
        (true, _) => Ok(()),
        (false, true) => model.unexpose(name, &[]).await,
        (false, false) => model.unexpose(name, &going).await,
    }
}

fn unless_gone(removal: Result<(), Error>) -> Result<(), Error> {
    removal.or_else(|error| if error.is(Refusal::is_not_found) { Ok(()) } else { Err(error) })
}
