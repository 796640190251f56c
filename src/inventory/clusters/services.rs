//! The addresses and ports of a namespace's Services.

use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Clusters;
use crate::caller::{self, Scope};
use crate::failure::{Failure, Reason};
use crate::proto::{KubernetesService, KubernetesServicePort};

impl Clusters {
    /// An empty namespace means that of the cluster's credentials.
    pub async fn services(
        &self,
        cluster: &str,
        namespace: &str,
    ) -> Result<Vec<KubernetesService>, Failure> {
        let known = self.resolve(cluster, "cluster").await?;
        let handle = self.handle(&known).await?;
        let namespace = if namespace.is_empty() { handle.default_namespace() } else { namespace };
        caller::authorise(Scope::Namespace(namespace.to_owned()))
            .map_err(|it| it.in_field("namespace"))?;
        let services = handle.services(namespace).await?.ok_or_else(|| {
            let name = known.view().name;
            let message =
                format!("cluster {name} has no namespace {namespace}; is it the right cluster?");
            Reason::NamespaceNotFound.because(message)
        })?;
        Ok(services.into_iter().map(view).collect())
    }
}

fn view(Service { metadata, spec, status }: Service) -> KubernetesService {
    let spec = spec.unwrap_or_default();
    let ingress = status.and_then(|status| status.load_balancer?.ingress).into_iter().flatten();
    let balancers = ingress.filter_map(|ingress| ingress.ip.or(ingress.hostname));
    let others = spec.external_ips.into_iter().flatten().chain(spec.external_name);
    KubernetesService {
        name: metadata.name.unwrap_or_default(),
        namespace: metadata.namespace.unwrap_or_default(),
        r#type: spec.type_.unwrap_or_default(),
        cluster_ip: spec.cluster_ip.filter(|ip| ip != "None").unwrap_or_default(),
        external_addresses: balancers.chain(others).collect(),
        ports: spec.ports.into_iter().flatten().map(port).collect(),
    }
}

fn port(port: ServicePort) -> KubernetesServicePort {
    KubernetesServicePort {
        name: port.name.unwrap_or_default(),
        protocol: port.protocol.unwrap_or_default(),
        port: port.port.unsigned_abs(),
        target_port: match port.target_port {
            Some(IntOrString::String(name)) => name,
            Some(IntOrString::Int(number)) => number.to_string(),
            None => port.port.to_string(),
        },
        node_port: port.node_port.map(i32::unsigned_abs),
    }
}
