//! The two clouds on offer. Neither has anything behind it.

#[derive(Debug, PartialEq, Eq)]
pub struct Cloud {
    pub name: &'static str,
    pub provider: &'static str,
    pub auth_type: &'static str,
    /// The tag of the one credential that it takes, if it needs any.
    pub credential: Option<&'static str>,
}

pub const REGION: &str = "default";

/// The controller's own cloud, and so the default.
pub const MACHINES: Cloud =
    Cloud { name: "sandbox", provider: "lxd", auth_type: "empty", credential: None };

pub const KUBERNETES: Cloud = Cloud {
    name: "sandbox-k8s",
    provider: "kubernetes",
    auth_type: "oauth2",
    credential: Some("cloudcred-sandbox-k8s_admin_sandbox-k8s"),
};

pub const ALL: [&Cloud; 2] = [&MACHINES, &KUBERNETES];

impl Cloud {
    pub fn tag(&self) -> String {
        format!("cloud-{}", self.name)
    }

    pub fn is_kubernetes(&self) -> bool {
        self.provider == KUBERNETES.provider
    }

    pub fn model_type(&self) -> &'static str {
        if self.is_kubernetes() { "caas" } else { "iaas" }
    }
}
