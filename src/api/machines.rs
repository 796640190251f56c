//! `MachineService`.

use formats::constraints::Constraints;
use formats::names;
use formats::names::machine_order;
use tonic::{Request, Response, Status};
use tools::ssh::Login;

use super::fields::{InField, non_empty};
use super::models::{at_most, named_model};
use super::paging::Page;
use super::streaming::Events;
use super::{Api, fields};
use crate::failure::Failure;
use crate::proto::enrol_machine_request::Trust;
use crate::proto::machine_service_server::MachineService;
use crate::proto::{ListMachinesRequest, ListMachinesResponse};
use crate::workflows::machines::{
    CreateMachine, CreateMachineRequest, EnrolMachine, EnrolMachineRequest, RemoveMachines,
    RemoveMachinesRequest,
};
use crate::{proto, workflows};

const SSH_PORT: u16 = 22;
const MAX_KEY_BYTES: usize = 64 << 10;
const MAX_REMOVED: usize = 500;

#[tonic::async_trait]
impl MachineService for Api {
    type CreateMachineStream = Events;
    type EnrolMachineStream = Events;
    type RemoveMachinesStream = Events;

    async fn create_machine(
        &self,
        request: Request<proto::CreateMachineRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<CreateMachine, _>(request.options.take(), request, create).await
    }

    async fn enrol_machine(
        &self,
        request: Request<proto::EnrolMachineRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<EnrolMachine, _>(request.options.take(), request, enrol).await
    }

    async fn list_machines(
        &self,
        request: Request<ListMachinesRequest>,
    ) -> Result<Response<ListMachinesResponse>, Status> {
        let ListMachinesRequest { controller, model, page_size, page_token } = request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let mut machines =
            workflows::machines::list(&self.context, &named_model(controller, &model)?).await?;
        let after = page.after.as_deref().map(machine_order);
        machines.retain(|machine| Some(machine_order(&machine.id)) > after);
        let next_page_token = page.finish(&mut machines, |machine| &machine.id);
        Ok(Response::new(ListMachinesResponse { machines, next_page_token }))
    }

    async fn remove_machines(
        &self,
        request: Request<proto::RemoveMachinesRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RemoveMachines, _>(request.options.take(), request, remove).await
    }
}

fn create(request: proto::CreateMachineRequest) -> Result<CreateMachineRequest, Failure> {
    let proto::CreateMachineRequest {
        controller,
        model,
        machine,
        base,
        constraints,
        wait,
        options: _,
    } = request;
    let constraints: Constraints = constraints.parse().in_field("constraints")?;
    let reuse = non_empty(machine);
    if let Some(id) = &reuse {
        names::check_machine(id).in_field("machine")?;
        if !constraints.is_empty() {
            return Err(Failure::invalid_field("constraints", "they are only for a new machine"));
        }
    }
    Ok(CreateMachineRequest {
        model: named_model(controller, &model)?,
        reuse,
        base: non_empty(base).map(|base| base.parse()).transpose().in_field("base")?,
        constraints,
        wait: fields::wait_settings(wait)?,
    })
}

fn enrol(request: proto::EnrolMachineRequest) -> Result<EnrolMachineRequest, Failure> {
    let proto::EnrolMachineRequest {
        controller,
        model,
        host,
        port,
        user,
        private_key,
        passphrase,
        trust,
        api_proxy,
        skip_package_updates,
        wait,
        options: _,
    } = request;
    names::check_host(&host).in_field("host")?;
    let port = u16::try_from(port).or(Err("it must be at most 65535")).in_field("port")?;
    let user = non_empty(user).unwrap_or_else(|| "ubuntu".to_owned());
    names::check_login(&user).in_field("user")?;
    if !(1..=MAX_KEY_BYTES).contains(&private_key.len()) {
        return Err(Failure::invalid_field("private_key", "give the text of the user's key"));
    }
    let host_key = match trust {
        Some(Trust::HostKey(line)) => Some(line.try_into().in_field("host_key")?),
        Some(Trust::TrustFirstUse(true)) => None,
        _ => return Err(Failure::invalid_field("host_key", "set it, or else `trust_first_use`")),
    };
    Ok(EnrolMachineRequest {
        model: named_model(controller, &model)?,
        login: Login {
            host: host.to_ascii_lowercase(),
            port: if port == 0 { SSH_PORT } else { port },
            user,
            private_key,
            passphrase: non_empty(passphrase),
            host_key,
        },
        api_proxy: non_empty(api_proxy)
            .map(|address| address.parse())
            .transpose()
            .in_field("api_proxy")?,
        skip_package_updates,
        wait: fields::wait_settings(wait)?,
    })
}

fn remove(request: proto::RemoveMachinesRequest) -> Result<RemoveMachinesRequest, Failure> {
    let proto::RemoveMachinesRequest {
        controller,
        model,
        machines: mut ids,
        force,
        wait,
        options: _,
    } = request;
    if ids.is_empty() {
        return Err(Failure::invalid_field("machines", "name at least one"));
    }
    at_most(MAX_REMOVED, &ids).in_field("machines")?;
    ids.iter().try_for_each(|id| names::check_machine(id)).in_field("machines")?;
    ids.sort_by(|a, b| machine_order(a).cmp(&machine_order(b)));
    ids.dedup();
    let skip_wait = fields::wait_settings(wait)?.skip;
    Ok(RemoveMachinesRequest { model: named_model(controller, &model)?, ids, force, skip_wait })
}
