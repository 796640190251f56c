//! The files that the configuration file names. These functions block.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, path};

use anyhow::{Context, bail, ensure};
use formats::yaml;
use secrecy::{ExposeSecret, SecretString};

const MAX_FILE_BYTES: u64 = 8 << 20;

/// Where the configuration file is, and so where its relative paths start.
pub struct Folder(PathBuf);

impl Folder {
    /// The folder that holds `file`. Links are not resolved, since Kubernetes mounts each file as a
    /// link into a folder that it later replaces.
    pub fn of(file: &Path) -> anyhow::Result<Self> {
        let mut folder = path::absolute(file)?;
        folder.pop();
        Ok(Self(folder))
    }

    /// No shell reads the file, so a leading `~` is expanded here.
    pub fn path(&self, written: impl AsRef<Path>) -> PathBuf {
        let written = written.as_ref();
        match (written.strip_prefix("~"), env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.0.join(written),
        }
    }

    /// The text of `KEY`, or of the file at `KEY_file`, without the line break that ends it.
    pub fn secret(
        &self,
        key: &str,
        inline: Option<SecretString>,
        file: Option<PathBuf>,
    ) -> anyhow::Result<Option<SecretString>> {
        let (text, key) = match (inline, file) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => bail!("`{key}` and `{key}_file` are both set; keep one"),
            (Some(text), None) => (text, key.to_owned()),
            (None, Some(path)) => {
                // The path is not shown, as the secret itself may have been put in its place.
                let text = read_text(&self.path(path)).with_context(|| {
                    let folder = self.0.display();
                    format!("cannot read `{key}_file` (a relative path starts at {folder})")
                })?;
                (text.into(), format!("{key}_file"))
            }
        };
        let text = text.expose_secret().trim_end_matches(['\r', '\n']);
        ensure!(!text.is_empty(), "`{key}` is empty");
        Ok(Some(text.into()))
    }

    /// The PEM text of `ca_certificate` or `ca_certificate_file`.
    pub(super) fn ca_certificate(
        &self,
        inline: Option<String>,
        file: Option<PathBuf>,
    ) -> anyhow::Result<Option<String>> {
        let pem = self.secret("ca_certificate", inline.map(Into::into), file)?;
        let Some(pem) = pem.map(|pem| format!("{}\n", pem.expose_secret())) else {
            return Ok(None);
        };
        tls::Trust::from_pem(pem.as_bytes())
            .map_err(anyhow::Error::msg)
            .context("`ca_certificate`")?;
        Ok(Some(pem))
    }
}

/// Reads a text file in UTF-8 or UTF-16. An error quotes neither the path nor the content.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    let limit = MAX_FILE_BYTES >> 20;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than the limit of {limit} MiB");
    Ok(yaml::decode(&bytes)?.into_owned())
}
