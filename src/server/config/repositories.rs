//! The `repositories` section.

use std::path::PathBuf;

use anyhow::{Context, Error, bail, ensure};
use formats::names;
use formats::names::InvalidName;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tools::http::{Credentials, Origin};

use super::{DeclaredRepositories, Folder, Named, Section, by_name};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a repository: a map with `name` and `url`")]
pub struct Entry {
    name: String,
    url: String,
    ca_certificate: Option<String>,
    ca_certificate_file: Option<PathBuf>,
    user: Option<String>,
    password: Option<SecretString>,
    password_file: Option<PathBuf>,
    token: Option<SecretString>,
    token_file: Option<PathBuf>,
}

impl Section for Vec<Entry> {
    type Checked = DeclaredRepositories;

    fn check(self, folder: &Folder) -> anyhow::Result<DeclaredRepositories> {
        by_name(self, folder)
    }
}

impl Named for Entry {
    type Checked = Origin;
    const CHECK_NAME: fn(&str) -> Result<(), InvalidName> = names::check_repository;

    fn name(&self) -> &str {
        &self.name
    }

    fn check(self, folder: &Folder) -> anyhow::Result<Origin> {
        let site = Origin::parse(&self.url).context("`url`")?;
        let ca_certificate =
            folder.ca_certificate(self.ca_certificate, self.ca_certificate_file)?;
        ensure!(
            ca_certificate.is_none() || site.root.is_secure(),
            "`ca_certificate` has no use with an http URL; write https"
        );
        let password = folder.secret("password", self.password, self.password_file)?;
        let token = folder.secret("token", self.token, self.token_file)?;
        let credentials = match (self.user, password, token) {
            (None, None, None) => None,
            (Some(user), Some(password), None) => {
                Some(Credentials::Basic { user, password: password.expose_secret().to_owned() })
            }
            (None, None, Some(token)) => {
                Some(Credentials::Bearer { token: token.expose_secret().to_owned() })
            }
            _ => bail!("give `user` and `password`, or `token`, or none of them"),
        };
        credentials.as_ref().map(Credentials::header).transpose().map_err(Error::msg)?;
        Ok(Origin { credentials, ca_certificate, ..site })
    }
}
