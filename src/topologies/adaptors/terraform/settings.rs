//! What the operator has set up for Terraform, and what that allows a template.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};
use tosca::terraform::Cloud;

use super::Providers;
use crate::failure::{Failure, Reason};

pub const SECTION: &str = "topologies.adaptors.terraform";
/// These arguments give an EC2 machine, and so its cloud-init's author, a role in the account.
const ROLE_ARGUMENTS: [&str; 2] = ["iam_instance_profile", "launch_template"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A path, or a bare name to look for on `PATH`.
    #[serde(default = "tofu")]
    pub executable: PathBuf,
    /// The working folder. Each application has a subfolder with its name.
    pub folder: PathBuf,
    /// A file in the format of MiCADO's `auth_data.yaml`. It is read for each run, and
    /// never written.
    pub credentials: Option<PathBuf>,
    #[serde(default)]
    pub environment: BTreeMap<String, String>,
    /// The clouds that templates may deploy to. Any other cloud is refused.
    #[serde(default)]
    pub clouds: BTreeMap<Cloud, CloudSettings>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CloudSettings {
    /// The endpoints or auth URLs that a template may name.
    endpoints: Vec<String>,
    /// Arguments of the provider, which win over a template's.
    pub provider: Map<String, Value>,
    /// GCE's service account, OCI's API key, or a Keystone token that something else keeps fresh.
    pub key_file: Option<PathBuf>,
    allow_instance_roles: bool,
}

impl Settings {
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let executable = Some(&mut self.executable).filter(|path| path.components().count() > 1);
        let keys = self.clouds.values_mut().filter_map(|cloud| cloud.key_file.as_mut());
        [executable, Some(&mut self.folder), self.credentials.as_mut()]
            .into_iter()
            .flatten()
            .chain(keys)
    }
}

fn tofu() -> PathBuf {
    "tofu".into()
}

impl Settings {
    pub fn cloud(&self, cloud: Cloud) -> Result<&CloudSettings, Failure> {
        self.clouds.get(&cloud).ok_or_else(|| {
            refusal(format!(
                "this server does not deploy to {cloud}; set `{SECTION}.clouds.{cloud}`"
            ))
        })
    }

    pub fn permit_providers(&self, providers: &Providers) -> Result<(), Failure> {
        for (cloud, arguments) in providers.iter() {
            let allowed = &self.cloud(cloud)?.endpoints;
            let is_listed = |url: &str| {
                allowed
                    .iter()
                    .any(|endpoint| endpoint.trim_end_matches('/') == url.trim_end_matches('/'))
            };
            let endpoint = arguments.pointer("/endpoints/ec2").or(arguments.get("auth_url"));
            if endpoint.is_some_and(|url| !url.as_str().is_some_and(is_listed)) {
                return Err(refusal(format!(
                    "the template's {cloud} endpoint is not one that this server sends credentials \
                     to; add it to `{SECTION}.clouds.{cloud}.endpoints`"
                )));
            }
            // Providers build a host name from the region, except OpenStack's, which looks it up.
            let region = arguments.get("region").filter(|_| cloud != Cloud::Nova);
            if region.is_some_and(|region| !region.as_str().is_some_and(is_label)) {
                return Err(Reason::InvalidTemplate.because(format!(
                    "the template's {cloud} region must be letters, digits and hyphens"
                )));
            }
        }
        Ok(())
    }

    pub fn permit_resources(&self, main: &Value) -> Result<(), Failure> {
        let blocks = main.pointer("/resource/aws_instance").and_then(Value::as_array);
        for (node, arguments) in blocks.into_iter().flatten().filter_map(Value::as_object).flatten()
        {
            if let Some(key) = ROLE_ARGUMENTS.iter().find(|key| arguments.get(**key).is_some())
                && !self.cloud(Cloud::Ec2)?.allow_instance_roles
            {
                return Err(refusal(format!(
                    "node {node}: `{key}` can give a machine a role in the operator's account; \
                     set `{SECTION}.clouds.ec2.allow_instance_roles`"
                )));
            }
        }
        Ok(())
    }
}

fn is_label(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn refusal(message: String) -> Failure {
    Reason::TemplateNotAllowed.because(message)
}
