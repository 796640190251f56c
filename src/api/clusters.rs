//! `ClusterService`.

use formats::kubeconfig::{Access, Context};
use formats::names;
use juju::Removal;
use tonic::{Request, Response, Status};

use super::Api;
use super::fields::{InField, non_empty};
use super::paging::Page;
use super::streaming::Events;
use crate::failure::Failure;
use crate::inventory::clusters::Source;
use crate::proto;
use crate::proto::cluster_service_server::ClusterService;
use crate::proto::{
    AddClusterRequest, CheckClusterRequest, CheckClusterResponse, ClusterCredentials,
    GetClusterRequest, GetClusterResponse, ListClustersRequest, ListClustersResponse, LocalCluster,
    RemoveClusterRequest, add_cluster_request,
};
use crate::workflows::clusters::{AddCluster, AddRequest, RemoveCluster, RemoveRequest, Target};

#[tonic::async_trait]
impl ClusterService for Api {
    type AddClusterStream = Events;
    type RemoveClusterStream = Events;

    async fn add_cluster(
        &self,
        request: Request<AddClusterRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        let options = request.options.take();
        // A kubeconfig can be large, so it is parsed off the async threads.
        let parse = move || (add(request.clone()), request);
        let (converted, request) =
            tokio::task::spawn_blocking(parse).await.map_err(Failure::from)?;
        self.start::<AddCluster, _>(options, request, |_| converted).await
    }

    async fn remove_cluster(
        &self,
        request: Request<RemoveClusterRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RemoveCluster, _>(request.options.take(), request, remove).await
    }

    async fn get_cluster(
        &self,
        request: Request<GetClusterRequest>,
    ) -> Result<Response<GetClusterResponse>, Status> {
        let GetClusterRequest { name } = request.into_inner();
        let cluster = self.context.clusters.describe(&name).await?;
        Ok(Response::new(GetClusterResponse { cluster: Some(cluster) }))
    }

    async fn list_cluster_services(
        &self,
        request: Request<proto::ListClusterServicesRequest>,
    ) -> Result<Response<proto::ListServicesResponse>, Status> {
        let proto::ListClusterServicesRequest { cluster, namespace, page_size, page_token } =
            request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        if !namespace.is_empty() {
            names::check_model(&namespace).in_field("namespace")?;
        }
        let all = self.context.clusters.services(&cluster, &namespace).await?;
        let (services, next_page_token) = page.cut(all, |service| service.name.clone());
        Ok(Response::new(proto::ListServicesResponse { services, next_page_token }))
    }

    async fn list_releases(
        &self,
        request: Request<proto::ListReleasesRequest>,
    ) -> Result<Response<proto::ListReleasesResponse>, Status> {
        let proto::ListReleasesRequest { cluster, namespace, name, page_size, page_token } =
            request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let (namespace, name) = (non_empty(namespace), non_empty(name));
        namespace.as_deref().map(names::check_model).transpose().in_field("namespace")?;
        name.as_deref().map(names::check_release).transpose().in_field("name")?;
        let charts = self.context.charts();
        let all = charts.find_releases(&cluster, namespace.as_deref(), name.as_deref()).await?;
        let (found, next_page_token) =
            page.cut(all, |((namespace, name), _)| format!("{namespace} {name}"));
        let releases = charts.describe_releases(&cluster, found).await?;
        Ok(Response::new(proto::ListReleasesResponse { releases, next_page_token }))
    }

    async fn list_clusters(
        &self,
        request: Request<ListClustersRequest>,
    ) -> Result<Response<ListClustersResponse>, Status> {
        let ListClustersRequest { page_size, page_token } = request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let after = page.after.as_deref().unwrap_or_default();
        let mut clusters = self.context.clusters.list(after, page.items_to_read()).await?;
        let next_page_token = page.finish(&mut clusters, |cluster| &cluster.name);
        Ok(Response::new(ListClustersResponse { clusters, next_page_token }))
    }

    async fn check_cluster(
        &self,
        request: Request<CheckClusterRequest>,
    ) -> Result<Response<CheckClusterResponse>, Status> {
        let CheckClusterRequest { name, controller_uuid } = request.into_inner();
        let uuid = non_empty(controller_uuid).map(|text| uuid::Uuid::try_parse(&text)).transpose();
        let uuid = uuid.or(Err("it is not a UUID")).in_field("controller_uuid")?;
        let uuid = uuid.map(|uuid| uuid.to_string());
        Ok(Response::new(self.context.clusters.check(&name, uuid.as_deref()).await?))
    }
}

// Each conversion destructures its whole message, so that a new field cannot be left unread.

fn add(request: AddClusterRequest) -> Result<AddRequest, Failure> {
    let AddClusterRequest {
        name,
        source: sent,
        context,
        controller,
        storage_class,
        readiness_only,
        options: _,
    } = request;
    names::check_cluster(&name).in_field("name")?;
    for (field, value) in [("controller", &controller), ("storage_class", &storage_class)] {
        if readiness_only && !value.is_empty() {
            return Err(Failure::invalid_field(field, "it cannot go with `readiness_only`"));
        }
    }
    let target = Target { controller, storage_class: non_empty(storage_class) };
    let source = source(sent, non_empty(context))?;
    Ok(AddRequest { name, source, target: (!readiness_only).then_some(target) })
}

fn source(
    sent: Option<add_cluster_request::Source>,
    context: Option<String>,
) -> Result<Source, Failure> {
    use add_cluster_request::Source::{Credentials, Kubeconfig, Local};
    let given = |access: Access| access.try_into().map(Box::new).map(Source::Given);
    match sent.ok_or("set one of kubeconfig, credentials and local").in_field("source")? {
        Kubeconfig(text) => Context::select(&text, context.as_deref())
            .and_then(Context::without_files)
            .and_then(given)
            .in_field("kubeconfig"),
        _ if context.is_some() => Err(Failure::invalid_field("context", "it needs `kubeconfig`")),
        Credentials(credentials) => given(access(credentials)).in_field("credentials"),
        Local(number) => match LocalCluster::try_from(number) {
            Ok(LocalCluster::InCluster) => Ok(Source::InCluster),
            Ok(LocalCluster::Microk8s) => Ok(Source::MicroK8s),
            Ok(LocalCluster::Unspecified) | Err(_) => {
                Err(Failure::invalid_field("local", format!("{number} is not a source")))
            }
        },
    }
}

fn access(credentials: ClusterCredentials) -> Access {
    let ClusterCredentials {
        endpoint,
        ca_certificate,
        skip_tls_verify,
        tls_server_name,
        token,
        client_certificate,
        client_key,
        user,
        password,
        namespace,
    } = credentials;
    Access {
        endpoint,
        ca_certificates: Some(ca_certificate).filter(|pem| !pem.is_empty()).into_iter().collect(),
        skip_tls_verify,
        tls_server_name,
        token,
        client_certificate,
        client_key,
        username: user,
        password,
        namespace,
    }
}

fn remove(request: RemoveClusterRequest) -> Result<RemoveRequest, Failure> {
    let RemoveClusterRequest {
        name,
        uninstall,
        force,
        destroy_storage,
        keep_service_account,
        destroy_controller,
        options: _,
    } = request;
    names::check_cluster(&name).in_field("name")?;
    for (field, set) in [("force", force), ("destroy_storage", destroy_storage.is_some())] {
        if set && !uninstall {
            return Err(Failure::invalid_field(field, "it needs `uninstall`"));
        }
    }
    if keep_service_account && destroy_controller {
        let problem = "it cannot go with `keep_service_account`";
        return Err(Failure::invalid_field("destroy_controller", problem));
    }
    let uninstall = uninstall.then_some(Removal { force, destroy_storage });
    Ok(RemoveRequest { name, uninstall, keep_service_account, destroy_controller })
}
