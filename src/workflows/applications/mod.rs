//! Single applications, in any model.
//!
//! Every operation here is a [`Change`], which `change` turns into a workflow that finds the model
//! and holds the application's lock.

mod bindings;
mod change;
mod config;
mod constraints;
mod deploy;
mod destroy;
mod exposure;
mod reference;
mod refresh;
mod resolve;
mod resources;
mod scaling;

use std::collections::BTreeMap;

use formats::names::ModelName;

pub use self::bindings::BindEndpoints;
use self::change::Change;
pub use self::config::SetApplicationConfig;
pub use self::constraints::{SetApplicationConstraints, constraints};
pub use self::deploy::{DeployApplication, DeployRequest};
pub use self::destroy::DestroyApplication;
pub use self::exposure::{ExposeApplication, UnexposeApplication};
use self::reference::ApplicationRef;
pub use self::refresh::{RefreshApplication, RefreshExtras, RefreshRequest};
pub use self::resolve::ResolveUnits;
pub use self::resources::{AttachResources, resources};
pub use self::scaling::{AddUnits, RemoveUnits, Scale, ScaleApplication};
use super::Context;
use crate::failure::Failure;
use crate::proto;

/// An application as a request names it.
pub struct Address {
    pub controller: String,
    pub model: ModelName,
    pub application: String,
}

pub async fn config(
    context: &Context,
    address: &Address,
) -> Result<proto::GetApplicationConfigResponse, Failure> {
    let target = existing(context, address).await?;
    Ok(config::view(target.model.application_config(target.name).await?))
}

pub async fn leader(context: &Context, address: &Address) -> Result<Option<String>, Failure> {
    let target = existing(context, address).await?;
    Ok(target.model.leader(target.name).await?)
}

/// An application's metrics, each under a unique key that sorts them.
pub async fn metrics(
    context: &Context,
    address: &Address,
) -> Result<BTreeMap<String, proto::CharmMetric>, Failure> {
    let target = existing(context, address).await?;
    let metrics = target.model.metrics(target.name).await?.into_iter().map(|metric| {
        let order = format!("{} {} {:?}", metric.unit, metric.key, metric.labels);
        let view = proto::CharmMetric {
            unit: metric.unit,
            key: metric.key,
            value: metric.value,
            labels: metric.labels,
            time: metric.time.map(proto::timestamp),
        };
        (order, view)
    });
    Ok(metrics.collect())
}

async fn existing<'a>(
    context: &'a Context,
    address: &'a Address,
) -> Result<ApplicationRef<'a>, Failure> {
    let target = ApplicationRef::find(context, address).await?;
    target.require().await?;
    Ok(target)
}
