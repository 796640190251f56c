//! Logging in to a cluster, and reporting what is there.

use formats::listing;
use http::StatusCode;
use kubernetes::{Cluster, Distribution, Error, HostedController, Identity, StorageClass};

use super::Clusters;
use crate::failure::{Failure, Reason};
use crate::proto;
use crate::proto::CheckClusterResponse;

impl Clusters {
    pub async fn check(
        &self,
        name: &str,
        controller_uuid: Option<&str>,
    ) -> Result<CheckClusterResponse, Failure> {
        let known = self.resolve(name, "name").await?;
        let cluster = self.handle(&known).await?;
        let user = log_in(&cluster).await?;
        let (version, distribution, classes, controller) = tokio::join!(
            cluster.version(),
            cluster.distribution(),
            cluster.storage_classes(),
            async {
                match controller_uuid {
                    Some(uuid) => cluster.hosted_controller(uuid).await,
                    None => Ok(None),
                }
            }
        );

        let mut forbidden = Vec::new();
        let distribution = if_allowed(distribution, &mut forbidden)?;
        let classes = if_allowed(classes, &mut forbidden)?.unwrap_or_default();
        let preferred = distribution.and_then(|found| found.preferred_storage(&classes));
        Ok(CheckClusterResponse {
            cluster: Some(known.view()),
            version: if_allowed(version, &mut forbidden)?.unwrap_or_default(),
            user: user.unwrap_or_default(),
            distribution: distribution.map(view_distribution).unwrap_or_default().into(),
            preferred_storage_class: preferred.map(|class| class.name.clone()).unwrap_or_default(),
            storage_classes: classes.into_iter().map(view_class).collect(),
            controller: if_allowed(controller, &mut forbidden)?.flatten().map(view_controller),
            forbidden,
        })
    }
}

/// Proves that the API server knows the credential, and gives the user's name if it tells.
pub async fn log_in(cluster: &Cluster) -> Result<Option<String>, Failure> {
    match cluster.identity().await {
        Ok(Identity::User(name)) => Ok(Some(name)),
        Ok(Identity::Unnamed) => Ok(None),
        Ok(Identity::Anonymous) => Err(Reason::ClusterLoginFailed.because(
            "the API server ignores this credential, and takes the caller for anonymous; give a \
             token, or a client certificate and key",
        )),
        // A bad certificate is not transient, so a retry would not help.
        Err(Error::Unreachable(cause)) if cause.contains("invalid peer certificate") => {
            Err(Reason::ClusterLoginFailed
                .because(format!("the API server cannot be trusted: {cause}"))
                .noting("Check the CA certificates, and that its certificate names the endpoint"))
        }
        Err(error) => Err(error.into()),
    }
}

/// The storage class for Juju: the `wanted` class, else the `earlier` one, else Juju's own choice.
pub async fn choose_storage(
    cluster: &Cluster,
    wanted: Option<String>,
    earlier: Option<String>,
) -> Result<Option<String>, Failure> {
    let classes = cluster.storage_classes().await?;
    let exists = |name: &String| classes.iter().any(|class| class.name == *name);
    match wanted.or(earlier.filter(exists)) {
        Some(name) if exists(&name) => Ok(Some(name)),
        Some(name) => {
            let known = listing(classes.iter().map(|class| &class.name));
            let problem = format!("the cluster has no class {name:?} (it has: {known})");
            Err(Failure::invalid_field("storage_class", problem))
        }
        None => {
            let preferred = cluster.distribution().await?.preferred_storage(&classes);
            Ok(preferred.map(|class| class.name.clone()))
        }
    }
}

/// Notes a forbidden read instead of failing, since an account for readiness alone may have few
/// permissions.
fn if_allowed<T>(read: Result<T, Error>, forbidden: &mut Vec<String>) -> Result<Option<T>, Error> {
    match read {
        Err(Error::Refused { status: StatusCode::FORBIDDEN, message }) => {
            forbidden.push(message);
            Ok(None)
        }
        read => read.map(Some),
    }
}

fn view_distribution(distribution: Distribution) -> proto::Distribution {
    match distribution {
        Distribution::MicroK8s => proto::Distribution::Microk8s,
        Distribution::Aws => proto::Distribution::Aws,
        Distribution::Azure => proto::Distribution::Azure,
        Distribution::Gcp => proto::Distribution::Gcp,
        Distribution::OpenStack => proto::Distribution::Openstack,
        Distribution::Other => proto::Distribution::Other,
    }
}

fn view_class(class: StorageClass) -> proto::StorageClass {
    let StorageClass { name, provisioner, is_default, .. } = class;
    proto::StorageClass { name, provisioner, is_default }
}

fn view_controller(
    HostedController { namespace, pods }: HostedController,
) -> proto::HostedController {
    let pods = pods.into_iter().map(|pod| proto::ControllerPod {
        name: pod.name,
        phase: pod.phase,
        ready: pod.ready,
    });
    proto::HostedController { namespace, pods: pods.collect() }
}
