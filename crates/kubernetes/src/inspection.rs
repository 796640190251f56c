//! Who we are in a cluster, and what Juju would find there.

use std::collections::BTreeMap;

use http::StatusCode;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{NonResourceAttributes, SelfSubjectAccessReview};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use k8s_openapi::api::storage::v1 as storage;
use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};

use super::{Cluster, Error, with_timeout};

const ANONYMOUS: &str = "system:anonymous";
/// Juju samples the same number of nodes.
const NODES_SAMPLED: u32 = 5;

/// Whom the API server takes a client for.
pub enum Identity {
    Anonymous,
    User(String),
    /// Someone who has logged in. Before 1.28 Kubernetes does not say who.
    Unnamed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distribution {
    MicroK8s,
    Aws,
    Azure,
    Gcp,
    OpenStack,
    Other,
}

pub struct StorageClass {
    pub name: String,
    pub provisioner: String,
    pub is_default: bool,
    is_marked_for_juju: bool,
}

pub struct HostedController {
    pub namespace: String,
    pub pods: Vec<ControllerPod>,
}

pub struct ControllerPod {
    pub name: String,
    pub phase: String,
    pub ready: bool,
}

/// The keys by which Juju marks a controller's namespace and pods.
struct ControllerMarks {
    model_label: &'static str,
    uuid_annotation: &'static str,
    application_label: &'static str,
}

/// The current keys, and those of controllers that were bootstrapped before 2.9.
const CONTROLLER_MARKS: [ControllerMarks; 2] = [
    ControllerMarks {
        model_label: "model.juju.is/name",
        uuid_annotation: "controller.juju.is/id",
        application_label: "app.kubernetes.io/name",
    },
    ControllerMarks {
        model_label: "juju-model",
        uuid_annotation: "juju.io/controller",
        application_label: "juju-app",
    },
];

impl Cluster {
    /// Identifies the account with a request that only authenticated users may make. Nothing is
    /// stored in the cluster.
    pub async fn identity(&self) -> Result<Identity, Error> {
        let (reviews, params) = (Api::all(self.client.clone()), PostParams::default());
        let identity = match with_timeout(reviews.create(&params, &SelfSubjectReview::default()))
            .await
        {
            Ok(review) => Ok(match review.status.and_then(|status| status.user_info?.username) {
                Some(name) if name != ANONYMOUS => Identity::User(name),
                _ => Identity::Anonymous,
            }),
            Err(error) if error.is(StatusCode::NOT_FOUND) => self.review_own_access().await,
            Err(error) => Err(error),
        };
        match identity {
            Err(error) if error.is(StatusCode::FORBIDDEN) => {
                let anonymous = error.to_string().contains(ANONYMOUS);
                Ok(if anonymous { Identity::Anonymous } else { Identity::Unnamed })
            }
            identity => identity,
        }
    }

    async fn review_own_access(&self) -> Result<Identity, Error> {
        let mut review = SelfSubjectAccessReview::default();
        review.spec.non_resource_attributes =
            Some(NonResourceAttributes { path: Some("/api".into()), verb: Some("get".into()) });
        with_timeout(Api::all(self.client.clone()).create(&PostParams::default(), &review)).await?;
        Ok(Identity::Unnamed)
    }

    pub async fn version(&self) -> Result<String, Error> {
        Ok(with_timeout(self.client.apiserver_version()).await?.git_version)
    }

    pub async fn distribution(&self) -> Result<Distribution, Error> {
        let sample = ListParams::default().limit(NODES_SAMPLED);
        let nodes = with_timeout(Api::<Node>::all(self.client.clone()).list(&sample)).await?;
        let known = nodes.iter().find_map(|node| Distribution::of_node(node.labels()));
        Ok(known.unwrap_or(Distribution::Other))
    }

    pub async fn storage_classes(&self) -> Result<Vec<StorageClass>, Error> {
        let classes = Api::<storage::StorageClass>::all(self.client.clone());
        let classes = with_timeout(classes.list(&ListParams::default())).await?;
        Ok(classes.into_iter().map(StorageClass::from).collect())
    }

    pub async fn hosted_controller(&self, uuid: &str) -> Result<Option<HostedController>, Error> {
        let labelled = |key| ListParams::default().labels(&format!("{key}=controller"));
        for ControllerMarks { model_label, uuid_annotation, application_label } in CONTROLLER_MARKS
        {
            let namespaces = Api::<Namespace>::all(self.client.clone());
            let found = with_timeout(namespaces.list(&labelled(model_label)))
                .await?
                .into_iter()
                .find(|namespace| {
                    namespace.annotations().get(uuid_annotation).is_some_and(|id| id == uuid)
                });
            if let Some(namespace) = found.map(|namespace| namespace.name_any()) {
                let pods = Api::<Pod>::namespaced(self.client.clone(), &namespace);
                let pods = with_timeout(pods.list(&labelled(application_label))).await?;
                let pods = pods.into_iter().map(ControllerPod::from).collect();
                return Ok(Some(HostedController { namespace, pods }));
            }
        }
        Ok(None)
    }
}

impl Distribution {
    fn of_node(labels: &BTreeMap<String, String>) -> Option<Self> {
        let has = |key| labels.contains_key(key);
        let value = |key| labels.get(key).map(String::as_str);
        match value("juju.is/cloud") {
            _ if has("microk8s.io/cluster") => Some(Self::MicroK8s),
            _ if has("eks.amazonaws.com/nodegroup") => Some(Self::Aws),
            _ if value("manufacturer") == Some("amazon_ec2") => Some(Self::Aws),
            _ if has("kubernetes.azure.com/cluster") => Some(Self::Azure),
            _ if has("cloud.google.com/gke-nodepool") => Some(Self::Gcp),
            Some("ec2") => Some(Self::Aws),
            Some("azure") => Some(Self::Azure),
            Some("gce") => Some(Self::Gcp),
            Some("openstack") => Some(Self::OpenStack),
            _ => None,
        }
    }

    /// The class that Juju would give to workloads.
    pub fn preferred_storage(self, classes: &[StorageClass]) -> Option<&StorageClass> {
        let native = match self {
            Self::MicroK8s => Some("microk8s.io/hostpath"),
            Self::Aws => Some("kubernetes.io/aws-ebs"),
            Self::Azure => Some("kubernetes.io/azure-disk"),
            Self::Gcp => Some("kubernetes.io/gce-pd"),
            Self::OpenStack => Some("csi-cinderplugin"),
            Self::Other => None,
        };
        let marked = classes.iter().find(|class| class.is_marked_for_juju);
        let native = classes.iter().find(|class| Some(class.provisioner.as_str()) == native);
        let default = classes.iter().find(|class| class.is_default && self != Self::MicroK8s);
        marked.or(native).or(default).or(classes.first().filter(|_| self == Self::Other))
    }
}

impl From<storage::StorageClass> for StorageClass {
    fn from(class: storage::StorageClass) -> Self {
        let marked = |key| class.annotations().get(key).is_some_and(|value| value == "true");
        Self {
            name: class.name_any(),
            is_default: marked("storageclass.kubernetes.io/is-default-class")
                || marked("storageclass.beta.kubernetes.io/is-default-class"),
            is_marked_for_juju: marked("juju.is/workload-storage"),
            provisioner: class.provisioner,
        }
    }
}

impl From<Pod> for ControllerPod {
    fn from(pod: Pod) -> Self {
        let name = pod.name_any();
        let status = pod.status.unwrap_or_default();
        let mut conditions = status.conditions.iter().flatten();
        let ready =
            conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");
        Self { name, phase: status.phase.unwrap_or_default(), ready }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn storage_is_chosen_by_mark_then_provisioner_then_default() {
        let class = |name: &str, provisioner: &str| StorageClass {
            name: name.to_owned(),
            provisioner: provisioner.to_owned(),
            is_default: name == "default",
            is_marked_for_juju: name == "marked",
        };
        let classes = [
            class("any", "x"),
            class("default", "x"),
            class("native", "kubernetes.io/aws-ebs"),
            class("marked", "x"),
        ];
        let choices = |distribution: Distribution| {
            [1, 2, 3, 4].map(|count| {
                distribution.preferred_storage(&classes[..count]).map_or("", |class| &class.name)
            })
        };
        assert_eq!(choices(Distribution::Aws), ["", "default", "native", "marked"]);
        assert_eq!(choices(Distribution::Other), ["any", "default", "default", "marked"]);
        assert_eq!(choices(Distribution::MicroK8s), ["", "", "", "marked"]);
    }

    #[test]
    fn node_labels_tell_the_distribution() {
        for (key, value, distribution) in [
            ("microk8s.io/cluster", "true", Some(Distribution::MicroK8s)),
            ("eks.amazonaws.com/nodegroup", "a", Some(Distribution::Aws)),
            ("kubernetes.azure.com/cluster", "a", Some(Distribution::Azure)),
            ("juju.is/cloud", "gce", Some(Distribution::Gcp)),
            ("manufacturer", "acme", None),
        ] {
            assert_eq!(Distribution::of_node(&[(key.into(), value.into())].into()), distribution);
        }
    }
}
