//! The parts of a source that the server gets for itself.

use formats::archive::Archive;
use formats::bundle::{CharmhubCharm, Purpose, Reference, Use};
use formats::location::Location;
use formats::names::Base;

use super::{Fetched, Main, Suppliers, invalid};
use crate::failure::{Failure, Reason};
use crate::inventory::repositories::Download;

/// Adds the files that a downloaded bundle names and the caller did not send.
pub async fn neighbours(
    home: &Download,
    fetched: Fetched,
    purpose: Purpose,
) -> Result<Fetched, Failure> {
    let scan = move || fetched.references().map(|references| (fetched, references));
    let (mut fetched, references) = tokio::task::spawn_blocking(scan).await??;
    for Reference { path, used_as } in references {
        if used_as == Use::ResourceOrImage || fetched.files.contains_key(&path) {
            continue;
        }
        match home.neighbour(&path).await {
            Err(absent) if absent.reason == Reason::FileNotFound && purpose == Purpose::Inspect => {
            }
            content => fetched.add_file(path, content?)?,
        }
    }
    if purpose == Purpose::Inspect
        && matches!(&fetched.main, Main::File(blob) if !Archive::looks_like_one(blob.head()))
    {
        fetched.readme = home.neighbour("README.md").await.ok();
    }
    Ok(fetched)
}

/// Downloads a bundle. A charm is downloaded only for inspection; otherwise the controller fetches
/// it.
pub async fn from_charmhub(
    suppliers: Suppliers<'_>,
    charm: CharmhubCharm,
    base: Option<Base>,
    purpose: Purpose,
) -> Result<Main, Failure> {
    let Some(model) = suppliers.charmhub else { return Ok(Main::StoreCharm { charm, base }) };
    let within =
        |error| Failure::from(error).within(&format!("cannot find {} on Charmhub: ", charm.name));
    let release = match (model.release(&charm).await, purpose) {
        (Ok(release), _) if release.is_bundle() && base.is_some() => {
            return Err(invalid(format!("{} is a bundle, which names its own bases", charm.name)));
        }
        (Ok(release), _) if release.is_bundle() || purpose == Purpose::Inspect => release,
        // A charm may exist only for its model's base or architecture, so the deployment decides.
        (Ok(_) | Err(juju::Error::Refused { .. }), Purpose::Deploy) => {
            return Ok(Main::StoreCharm { charm, base });
        }
        (found, _) => found.map_err(within)?,
    };
    let (file, charmhub) =
        tokio::try_join!(model.release_file(&release), model.charmhub_url()).map_err(within)?;
    let parse = |text: &str| {
        let unusable =
            |error| format!("the controller gave a Charmhub URL that cannot be used: {error}");
        Location::parse(text)
            .map_err(|error| Reason::ControllerUnsupported.because(unusable(error)))
    };
    let download = suppliers
        .repositories
        .locate_on_charmhub(&parse(&charmhub)?, parse(&file.url)?, file.sha256)
        .await?;
    Ok(Main::File(download.content().await?))
}
