//! Asking the controller what a name on Charmhub stands for, and where to download it.

use formats::bundle::CharmhubCharm;
use serde_json::json;

use super::charms::{AddedCharm, CHARMS};
use crate::wire::{Bulk, Method};
use crate::{Error, Model};

const DOWNLOAD_INFOS: Method = CHARMS.method("GetDownloadInfos");

/// Charmhub answers for one architecture at a time, and a charm may not be built for the first.
const ARCHITECTURES: [&str; 5] = ["amd64", "arm64", "ppc64el", "s390x", "riscv64"];

/// One revision of a charm or a bundle.
pub struct Release(AddedCharm);

pub struct ReleaseFile {
    pub url: String,
    pub sha256: String,
}

impl Release {
    pub fn is_bundle(&self) -> bool {
        self.0.origin.get("type").is_some_and(|kind| kind == "bundle")
    }
}

impl Model {
    pub async fn charmhub_url(&self) -> Result<String, Error> {
        Ok(self
            .setting("charmhub-url")
            .await?
            .unwrap_or_else(|| "https://api.charmhub.io".to_owned()))
    }

    /// Looks a name up on this model's Charmhub. It changes nothing, and needs only read access.
    pub async fn release(&self, entry: &CharmhubCharm) -> Result<Release, Error> {
        let [usual, others @ ..] = ARCHITECTURES;
        let found = self.release_for(entry, usual).await;
        if found.as_ref().is_err_and(|error| error.is(|refusal| !refusal.is_transient())) {
            for architecture in others {
                match self.release_for(entry, architecture).await {
                    Err(Error::Refused { .. }) => {}
                    other => return other,
                }
            }
        }
        found
    }

    pub async fn release_file(&self, Release(release): &Release) -> Result<ReleaseFile, Error> {
        let entity = json!({"charm-url": release.url, "charm-origin": release.origin});
        let reply: Bulk<AddedCharm> =
            self.link.read(DOWNLOAD_INFOS, &json!({"entities": [entity]})).await?;
        let AddedCharm { url, origin } = reply.only(DOWNLOAD_INFOS)?;
        match origin.get("hash").and_then(|hash| hash.as_str()) {
            Some(sha256) if !sha256.is_empty() => {
                Ok(ReleaseFile { url, sha256: sha256.to_owned() })
            }
            _ => Err(Error::Malformed {
                method: DOWNLOAD_INFOS.name,
                cause: "it has no hash to check the download by".to_owned(),
            }),
        }
    }

    async fn release_for(
        &self,
        CharmhubCharm { name, channel, revision }: &CharmhubCharm,
        architecture: &str,
    ) -> Result<Release, Error> {
        let mut wanted = AddedCharm::wanted(&format!("ch:{name}"), "charm-hub", architecture);
        wanted.origin.remove("type");
        wanted.pin(Some(channel.as_deref().unwrap_or("stable")), *revision);
        Ok(Release(self.resolve(&wanted).await?.charm))
    }
}
