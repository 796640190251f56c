//! `ControllerService`.

use formats::controller::{PER_MODEL_KEYS, check_endpoints, check_model_defaults, check_ssh_keys};
use formats::names;
use serde_json::{Map, Value};
use tonic::{Request, Response, Status};
use tools::juju_cli::{Config, Destruction};

use super::Api;
use super::fields::{InField, non_empty};
use super::paging::Page;
use super::streaming::Events;
use crate::failure::Failure;
use crate::inventory::controllers::{Bootstrap, Details, Login, ServiceType};
use crate::proto;
use crate::proto::controller_service_server::ControllerService;
use crate::proto::{
    BootstrapControllerRequest, CheckControllerRequest, CheckControllerResponse, ClientCredentials,
    ControllerServiceType, DestroyControllerRequest, GetControllerRequest, GetControllerResponse,
    ListControllersRequest, ListControllersResponse, RegisterControllerRequest,
    RemoveControllerRequest, UserPassword, register_controller_request,
};
use crate::workflows::controllers::{
    BootstrapController, DestroyController, DestroyRequest, RegisterController, RemoveController,
    RemoveRequest,
};

/// With the prefix `controller-`, the name must fit a Kubernetes namespace's 63 characters.
const LONGEST_BOOTSTRAPPED_NAME: usize = 52;

#[tonic::async_trait]
impl ControllerService for Api {
    type RegisterControllerStream = Events;
    type RemoveControllerStream = Events;
    type BootstrapControllerStream = Events;
    type DestroyControllerStream = Events;

    async fn register_controller(
        &self,
        request: Request<RegisterControllerRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RegisterController, _>(request.options.take(), request, register).await
    }

    async fn remove_controller(
        &self,
        request: Request<RemoveControllerRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RemoveController, _>(request.options.take(), request, remove).await
    }

    async fn bootstrap_controller(
        &self,
        request: Request<BootstrapControllerRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<BootstrapController, _>(request.options.take(), request, bootstrap).await
    }

    async fn destroy_controller(
        &self,
        request: Request<DestroyControllerRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<DestroyController, _>(request.options.take(), request, destroy).await
    }

    async fn get_controller(
        &self,
        request: Request<GetControllerRequest>,
    ) -> Result<Response<GetControllerResponse>, Status> {
        let GetControllerRequest { name } = request.into_inner();
        let controller = self.context.controllers.describe(&name)?;
        Ok(Response::new(GetControllerResponse { controller: Some(controller) }))
    }

    async fn list_controllers(
        &self,
        request: Request<ListControllersRequest>,
    ) -> Result<Response<ListControllersResponse>, Status> {
        let ListControllersRequest { page_size, page_token } = request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let after = page.after.as_deref().unwrap_or_default();
        let mut controllers = self.context.controllers.list(after, page.items_to_read());
        let next_page_token = page.finish(&mut controllers, |controller| &controller.name);
        Ok(Response::new(ListControllersResponse { controllers, next_page_token }))
    }

    async fn check_controller(
        &self,
        request: Request<CheckControllerRequest>,
    ) -> Result<Response<CheckControllerResponse>, Status> {
        let CheckControllerRequest { name } = request.into_inner();
        let controller = self.context.controllers.check(&name).await?;
        Ok(Response::new(CheckControllerResponse { controller: Some(controller) }))
    }
}

fn register(request: RegisterControllerRequest) -> Result<Details, Failure> {
    let RegisterControllerRequest {
        name,
        endpoints,
        ca_certificate,
        login: sent,
        model_config,
        ssh_keys,
        options: _,
    } = request;
    names::check_controller(&name).in_field("name")?;
    check_endpoints(&endpoints).in_field("endpoints")?;
    check_ssh_keys(&ssh_keys).in_field("ssh_keys")?;
    Ok(Details {
        name,
        endpoints,
        port_forward: None,
        ca_certificate: non_empty(ca_certificate),
        login: login(sent)?,
        model_config: model_defaults(model_config).in_field("model_config")?,
        ssh_keys: ssh_keys.iter().map(|key| key.trim().to_owned()).collect(),
    })
}

fn login(sent: Option<register_controller_request::Login>) -> Result<Login, Failure> {
    use register_controller_request::Login as Sent;
    let required = |field, text| non_empty(text).ok_or("it is required").in_field(field);
    match sent.ok_or("set one of user_password and client_credentials").in_field("login")? {
        Sent::UserPassword(UserPassword { user, password }) => Ok(Login::Password {
            user: required("user_password.user", user)?,
            password: required("user_password.password", password)?,
        }),
        Sent::ClientCredentials(ClientCredentials { client_id, client_secret }) => {
            Ok(Login::ClientCredentials {
                id: required("client_credentials.client_id", client_id)?,
                secret: required("client_credentials.client_secret", client_secret)?,
            })
        }
    }
}

/// Config for models that are yet to be made.
pub(super) fn model_defaults(
    config: Option<prost_types::Struct>,
) -> Result<Map<String, Value>, String> {
    let config = proto::from_struct(config.unwrap_or_default()).ok_or("a number is not finite")?;
    check_model_defaults(&config)?;
    Ok(config)
}

fn remove(request: RemoveControllerRequest) -> Result<RemoveRequest, Failure> {
    let RemoveControllerRequest { name, force, options: _ } = request;
    names::check_controller(&name).in_field("name")?;
    Ok(RemoveRequest { name, force })
}

fn bootstrap(request: BootstrapControllerRequest) -> Result<Bootstrap, Failure> {
    let BootstrapControllerRequest {
        name,
        cluster,
        service_type,
        storage_class,
        controller_config: config,
        model_defaults: defaults,
        agent_version,
        options: _,
    } = request;
    if name.len() > LONGEST_BOOTSTRAPPED_NAME || names::check_model(&name).is_err() {
        let rule = format!(
            "use 1 to {LONGEST_BOOTSTRAPPED_NAME} lower-case letters, digits and inner hyphens"
        );
        return Err(Failure::invalid_field("name", rule));
    }
    names::check_cluster(&cluster).in_field("cluster")?;
    let service_type =
        match ControllerServiceType::try_from(service_type).in_field("service_type")? {
            ControllerServiceType::Unspecified => None,
            ControllerServiceType::LoadBalancer => Some(ServiceType::LoadBalancer),
            ControllerServiceType::ClusterIp => Some(ServiceType::ClusterIp),
            ControllerServiceType::External => Some(ServiceType::External),
        };
    let agent_version = non_empty(agent_version).map(|text| text.parse()).transpose();
    Ok(Bootstrap {
        name,
        cluster,
        service_type,
        storage_class: non_empty(storage_class),
        controller_config: controller_config(config).in_field("controller_config")?,
        model_defaults: model_defaults(defaults)
            .and_then(Config::try_from)
            .in_field("model_defaults")?,
        agent_version: agent_version.in_field("agent_version")?,
    })
}

fn controller_config(config: Option<prost_types::Struct>) -> Result<Config, String> {
    let config = proto::from_struct(config.unwrap_or_default()).ok_or("a number is not finite")?;
    if config.contains_key(ServiceType::KEY) {
        return Err(format!("set `service_type` instead of `{}`", ServiceType::KEY));
    }
    match PER_MODEL_KEYS.iter().find(|key| config.contains_key(**key)) {
        Some(key) => Err(format!("`{key}` is Juju's to choose")),
        None => config.try_into(),
    }
}

fn destroy(request: DestroyControllerRequest) -> Result<DestroyRequest, Failure> {
    let DestroyControllerRequest { name, destroy_models, destroy_storage, force, options: _ } =
        request;
    names::check_controller(&name).in_field("name")?;
    if force && !destroy_models {
        return Err(Failure::invalid_field("force", "it needs `destroy_models`"));
    }
    Ok(DestroyRequest { name, destruction: Destruction { destroy_models, destroy_storage, force } })
}
