//! The operator's credentials, as the environment variables that each provider reads.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use formats::yaml;
use serde_json::Value;
use tosca::terraform::Cloud;

use super::settings::{SECTION, Settings};
use crate::failure::{Failure, Reason};

pub type Environment = BTreeMap<String, String>;

/// One way to log in: keys of `auth_data`, each with its variable.
type Login = &'static [(&'static str, &'static str)];

const AWS_KEYS: Login =
    &[("accesskey", "AWS_ACCESS_KEY_ID"), ("secretkey", "AWS_SECRET_ACCESS_KEY")];
const NOVA_APPLICATION: Login = &[
    ("application_credential_id", "OS_APPLICATION_CREDENTIAL_ID"),
    ("application_credential_secret", "OS_APPLICATION_CREDENTIAL_SECRET"),
];
const NOVA_USER: Login = &[("username", "OS_USERNAME"), ("password", "OS_PASSWORD")];
const NOVA_DOMAIN: Login = &[("domain_name", "OS_DOMAIN_NAME")];
const AZURE_SUBSCRIPTION: Login = &[("subscription_id", "ARM_SUBSCRIPTION_ID")];
const AZURE_PRINCIPAL: Login = &[
    ("tenant_id", "ARM_TENANT_ID"),
    ("client_id", "ARM_CLIENT_ID"),
    ("client_secret", "ARM_CLIENT_SECRET"),
];
const OCI_USER: Login = &[
    ("tenancy_ocid", "OCI_TENANCY_OCID"),
    ("user_ocid", "OCI_USER_OCID"),
    ("fingerprint", "OCI_FINGERPRINT"),
];

/// One cloud's `auth_data`. It has no `Debug`, so that it cannot be logged.
struct Entry {
    cloud: Cloud,
    data: Value,
}

pub async fn environment(settings: &Settings, cloud: Cloud) -> Result<Environment, Failure> {
    let key_file = settings.cloud(cloud)?.key_file.as_deref();
    let key_file = key_file.ok_or_else(|| lack(format!("set `{SECTION}.clouds.{cloud}.key_file`")));
    let entry = Entry::read(settings, cloud).await;
    Ok(match cloud {
        Cloud::Ec2 => entry?.login(AWS_KEYS)?,
        Cloud::Nova => match entry? {
            entry if entry.has("identity_provider") => {
                one("OS_TOKEN", read(key_file?).await?.trim())
            }
            entry if entry.has("application_credential_id") => entry.login(NOVA_APPLICATION)?,
            entry => both(entry.login(NOVA_USER)?, entry.login(NOVA_DOMAIN).unwrap_or_default()),
        },
        Cloud::Azure => match entry? {
            entry if entry.has("client_secret") => {
                both(entry.login(AZURE_SUBSCRIPTION)?, entry.login(AZURE_PRINCIPAL)?)
            }
            entry => both(entry.login(AZURE_SUBSCRIPTION)?, one("ARM_USE_MSI", "true")),
        },
        Cloud::Gce => naming("GOOGLE_APPLICATION_CREDENTIALS", key_file?).await?,
        Cloud::Oci => match entry? {
            entry if entry.has("user_ocid") => {
                both(entry.login(OCI_USER)?, naming("OCI_PRIVATE_KEY_PATH", key_file?).await?)
            }
            _ => one("OCI_AUTH", "InstancePrincipal"),
        },
    })
}

impl Entry {
    async fn read(settings: &Settings, cloud: Cloud) -> Result<Self, Failure> {
        let path = settings.credentials.as_deref();
        let path = path.ok_or_else(|| lack(format!("set `{SECTION}.credentials`")))?;
        // The parser's error is dropped, since it might quote a password.
        let file: Value = yaml::parse_operator_file(&read(path).await?)
            .map_err(|_| lack(format!("{} is not valid YAML", path.display())))?;
        let mut entries = file.get("resource").and_then(Value::as_array).into_iter().flatten();
        let entry = entries
            .find(|entry| entry.get("type").and_then(Value::as_str) == Some(cloud.name()))
            .ok_or_else(|| {
                lack(format!("add a `resource` of type {cloud} to {}", path.display()))
            })?;
        Ok(Self { cloud, data: entry.get("auth_data").cloned().unwrap_or_default() })
    }

    fn text(&self, key: &str) -> Option<String> {
        match self.data.get(key)? {
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    fn has(&self, key: &str) -> bool {
        self.text(key).is_some()
    }

    fn login(&self, login: Login) -> Result<Environment, Failure> {
        let variable = |&(key, name): &(&str, &str)| match self.text(key) {
            Some(value) => Ok((name.to_owned(), value)),
            None => Err(lack(format!("add `{key}` to the `auth_data` of {}", self.cloud))),
        };
        login.iter().map(variable).collect()
    }
}

fn one(name: &str, value: &str) -> Environment {
    Environment::from([(name.to_owned(), value.to_owned())])
}

fn both(mut first: Environment, second: Environment) -> Environment {
    first.extend(second);
    first
}

/// Sets `variable` to a key file's absolute path, since the tool runs in another folder.
async fn naming(variable: &str, path: &Path) -> Result<Environment, Failure> {
    let path = tokio::fs::canonicalize(path).await.map_err(|error| unreadable(path, error))?;
    Ok(one(variable, &path.to_string_lossy()))
}

async fn read(path: &Path) -> Result<String, Failure> {
    tokio::fs::read_to_string(path).await.map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, error: std::io::Error) -> Failure {
    lack(format!("cannot read {}: {error}", path.display()))
}

fn lack(remedy: impl Display) -> Failure {
    Reason::AdaptorNotConfigured
        .because(format!("the server lacks Terraform's credentials: {remedy}"))
}
