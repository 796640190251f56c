//! What reading an instance's source needs from outside it: suppliers, the offers that it
//! consumes, and the charms that it would replace.

use std::collections::BTreeSet;
use std::sync::Arc;

use formats::archive::have_same_files;
use formats::bundle::{CharmSource, Purpose};
use juju::{Controller, Model, Refusal};

use super::change::Observed;
use crate::caller::{self, Scope};
use crate::charts;
use crate::deployment::{Amendments, Live, Loaded, Source};
use crate::failure::{Failure, Reason};
use crate::inventory::workloads::{Charm, Workload};
use crate::proto::InspectResponse;
use crate::workflows::Context;

pub async fn inspect(
    context: &Context,
    controller: &str,
    source: Source,
    amendments: Amendments,
) -> Result<InspectResponse, Failure> {
    let mut charmhub = None;
    if source.is_on_charmhub() {
        let lack = "Charmhub is reached through a model, and the controller's user has none";
        let found = any_model(&*context.controllers.get(controller)?).await?;
        charmhub = Some(found.ok_or_else(|| Reason::ModelNotFound.because(lack))?);
    }
    let (fetched, _turn) =
        source.fetch(context.suppliers(charmhub.as_deref()), Purpose::Inspect).await?;
    if let Some(chart) = fetched.chart().await? {
        return charts::inspect(chart).await;
    }
    tokio::task::spawn_blocking(|| fetched.inspect(amendments)).await?
}

/// Puts the charm that an application runs in place of a new zip of the same files, so that it is
/// not refreshed for having been packed by another client.
pub(super) async fn reuse_equal_charms(
    context: &Context,
    Observed { instance, live, .. }: &Observed,
    loaded: &mut Loaded,
) -> Result<(), Failure> {
    let mut compared = BTreeSet::new();
    for (name, application) in &loaded.bundle.applications {
        let running = live.applications.get(name).map(|it| it.charm(name, &instance.footprint));
        let Some(artifact) = running.as_ref().and_then(Charm::artifact) else { continue };
        if let CharmSource::Local(path) = &application.charm
            && let Some(local) = loaded.charms.get_mut(path).filter(|it| it.sha256 != artifact)
            && compared.insert((path, artifact.to_owned()))
        {
            let (old, new) = (context.artifacts.blob(artifact).await?, local.zip.clone());
            let compare = move || have_same_files(&old, &new).unwrap_or(false).then_some(old);
            if let Some(old) = tokio::task::spawn_blocking(compare).await? {
                (local.zip, local.sha256) = (old, artifact.to_owned());
            }
        }
    }
    Ok(())
}

/// Writes each URL as status will show it, and refuses an offer that does not exist.
pub(super) async fn check_saas(
    context: &Context,
    controller: &str,
    wanted: &mut Workload,
    live: &Live,
) -> Result<(), Failure> {
    for (name, url) in &mut wanted.saas {
        let within =
            |failure: Failure| failure.within(&format!("saas {name}: ")).in_field("source");
        let source = context
            .controllers
            .get(url.controller.as_deref().unwrap_or(controller))
            .map_err(within)?;
        url.model.owner.get_or_insert_with(|| source.user().to_owned());
        *url = url.clone().seen_from(controller);
        if live.saas.get(name).is_some_and(|has| has.as_ref() == Some(url)) {
            continue;
        }
        caller::authorise(Scope::Offering(url.model.name.clone())).map_err(within)?;
        source.consume_details(url).await.map_err(|error| {
            within(if error.is(Refusal::is_not_found) {
                Reason::OfferNotFound.because(format!("there is no offer {url}; make it first"))
            } else {
                error.into()
            })
        })?;
    }
    Ok(())
}

/// A model through which to ask Charmhub before an instance has one: the controller's own, if the
/// user can reach it.
pub async fn any_model(controller: &Controller) -> Result<Option<Arc<Model>>, juju::Error> {
    let models = controller.models().await?.into_iter().filter(|model| model.is_alive());
    Ok(models
        .min_by_key(|model| model.name != "controller")
        .map(|model| controller.model(&model.uuid)))
}
