//! Stores a request's overlays with the files that they name, and lays them over a later source.

use std::collections::BTreeSet;

use super::{Fetched, Overlay, Source, overlay_references};
use crate::failure::Failure;
use crate::inventory::artifacts::{Artifacts, Content};
use crate::inventory::workloads::{KeptOverlay, Overrides};

pub const MAX_OVERLAYS: usize = 32;

impl Fetched {
    pub(super) async fn keep_overlays(&self, artifacts: &Artifacts) -> Result<Overrides, Failure> {
        let mut kept = Overrides::default();
        for path in named_files(&self.overlays).await? {
            if let Some(content) = self.files.get(&path) {
                kept.files.insert(path, artifacts.keep_file(content).await?);
            }
        }
        for Overlay { path, bytes } in &self.overlays {
            let file = artifacts.keep_file(&bytes.clone().into()).await?;
            kept.overlays.push(KeptOverlay { path: path.clone(), file });
        }
        Ok(kept)
    }
}

impl Source {
    /// Puts the `earlier` overlays before this source's own, but for those that it has again.
    pub async fn carry_over(
        &mut self,
        earlier: &Overrides,
        artifacts: &Artifacts,
    ) -> Result<(), Failure> {
        let mut overlays = Vec::new();
        for KeptOverlay { path, file } in &earlier.overlays {
            let bytes = Content::from(file.clone()).bytes(artifacts).await?;
            let is_it = |new: &Overlay| new.bytes == bytes || !path.is_empty() && new.path == *path;
            if !self.overlays.iter().any(is_it) {
                overlays.push(Overlay { path: path.clone(), bytes });
            }
        }
        for path in named_files(&overlays).await? {
            if let Some(file) = earlier.files.get(&path) {
                self.files.entry(path).or_insert_with(|| file.clone().into());
            }
        }
        self.overlays.splice(..0, overlays);
        if self.overlays.len() > MAX_OVERLAYS {
            let problem =
                format!("with the earlier ones, there are more than {MAX_OVERLAYS} overlays");
            return Err(Failure::invalid_field("keep_parameters", problem));
        }
        Ok(())
    }
}

async fn named_files(overlays: &[Overlay]) -> Result<BTreeSet<String>, Failure> {
    if overlays.is_empty() {
        return Ok(BTreeSet::new());
    }
    let overlays = overlays.to_vec();
    let references = tokio::task::spawn_blocking(move || overlay_references(&overlays)).await??;
    Ok(references.into_iter().map(|reference| reference.path).collect())
}
