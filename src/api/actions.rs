//! `ActionService`.

use std::collections::HashSet;

use tonic::{Request, Response, Status};

use super::Api;
use super::fields::InField;
use super::streaming::Events;
use crate::failure::Failure;
use crate::formats::names;
use crate::proto;
use crate::proto::action_service_server::ActionService;
use crate::workflows::actions::RunActionRequest;

#[tonic::async_trait]
impl ActionService for Api {
    type RunActionStream = Events;

    async fn run_action(
        &self,
        request: Request<proto::RunActionRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start(&self.workflows.run_action, request.options.take(), request, run_action).await
    }
}

fn run_action(request: proto::RunActionRequest) -> Result<RunActionRequest, Failure> {
    let proto::RunActionRequest {
        controller,
        model,
        application,
        action,
        parameters,
        units,
        options: _,
    } = request;
    let model = model.parse().in_field("model")?;
    names::check_application(&application).in_field("application")?;
    let mut seen = HashSet::new();
    for unit in &units {
        if names::application_of(unit).in_field("units")? != application {
            return Err(Failure::invalid_field(
                "units",
                format!("{unit} is not a unit of {application}"),
            ));
        }
        if !seen.insert(unit) {
            return Err(Failure::invalid_field("units", format!("{unit} is named twice")));
        }
    }
    let parameters = proto::from_struct(parameters.unwrap_or_default());
    let parameters = parameters.ok_or("a number must be finite").in_field("parameters")?;
    Ok(RunActionRequest { controller, model, application, action, parameters, units })
}
