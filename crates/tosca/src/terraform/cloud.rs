//! The clouds that Terraform deploys to, and their providers.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Ec2,
    Nova,
    Azure,
    Gce,
    Oci,
}

impl Cloud {
    pub const ALL: [Self; 5] = [Self::Ec2, Self::Nova, Self::Azure, Self::Gce, Self::Oci];

    /// The cloud's name in the operator's settings and credentials.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ec2 => "ec2",
            Self::Nova => "nova",
            Self::Azure => "azure",
            Self::Gce => "gce",
            Self::Oci => "oci",
        }
    }

    /// The Terraform provider's name, which also prefixes each of its resource types.
    pub fn provider(self) -> &'static str {
        match self {
            Self::Ec2 => "aws",
            Self::Nova => "openstack",
            Self::Azure => "azurerm",
            Self::Gce => "google",
            Self::Oci => "oci",
        }
    }

    /// The provider's entry in `required_providers`.
    pub fn requirement(self) -> Value {
        let (source, version) = match self {
            Self::Ec2 => ("hashicorp/aws", "~> 6.0"),
            // Version 3 has no `openstack_compute_floatingip_associate_v2`.
            Self::Nova => ("terraform-provider-openstack/openstack", ">= 1.31, < 3.0"),
            Self::Azure => ("hashicorp/azurerm", "~> 4.0"),
            Self::Gce => ("hashicorp/google", "~> 7.0"),
            Self::Oci => ("oracle/oci", "~> 8.0"),
        };
        json!({"source": source, "version": version})
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
