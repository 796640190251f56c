//! `ActionService`.

use std::collections::HashSet;

use formats::names;
use juju::TaskFilter;
use tonic::{Request, Response, Status};

use super::Api;
use super::fields::{InField, non_empty};
use super::models::named_model;
use super::paging::Page;
use super::streaming::Events;
use crate::failure::Failure;
use crate::proto::action_service_server::ActionService;
use crate::proto::{
    ListActionHistoryRequest, ListActionHistoryResponse, ListActionsRequest, ListActionsResponse,
    TaskState, Word,
};
use crate::workflows::actions::{Exec, ExecRequest, HistoryPage, RunAction, RunActionRequest};
use crate::{proto, workflows};

const MAX_TARGETS: usize = 1000;
const MAX_COMMAND_BYTES: usize = 100 << 10;

#[tonic::async_trait]
impl ActionService for Api {
    type ExecStream = Events;
    type RunActionStream = Events;

    async fn run_action(
        &self,
        request: Request<proto::RunActionRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RunAction, _>(request.options.take(), request, run_action).await
    }

    async fn list_actions(
        &self,
        request: Request<ListActionsRequest>,
    ) -> Result<Response<ListActionsResponse>, Status> {
        let ListActionsRequest { controller, model, application, page_size, page_token } =
            request.into_inner();
        let (model, page) = (named_model(controller, &model)?, Page::new(page_size, &page_token)?);
        names::check_application(&application).in_field("application")?;
        let all = workflows::actions::definitions(&self.context, &model, &application).await?;
        let (actions, next_page_token) = page.cut(all, |action| action.name.clone());
        Ok(Response::new(ListActionsResponse { actions, next_page_token }))
    }

    async fn list_action_history(
        &self,
        request: Request<ListActionHistoryRequest>,
    ) -> Result<Response<ListActionHistoryResponse>, Status> {
        let ListActionHistoryRequest {
            controller,
            model,
            application,
            units,
            actions,
            states,
            page_size,
            page_token,
        } = request.into_inner();
        let (model, page) = (named_model(controller, &model)?, Page::new(page_size, &page_token)?);
        let application = non_empty(application);
        application.as_deref().map(names::check_application).transpose().in_field("application")?;
        check_units(&units, application.as_deref())?;
        let filter = TaskFilter { application, units, actions, states: state_words(&states)? };

        let HistoryPage { tasks, has_more } = workflows::actions::history(
            &self.context,
            &model,
            &filter,
            page.after.as_deref(),
            page.size as usize,
        )
        .await?;
        let last = tasks.last().filter(|_| has_more);
        let next_page_token = last.map(|task| Page::token_after(&task.id)).unwrap_or_default();
        Ok(Response::new(ListActionHistoryResponse { tasks, next_page_token }))
    }

    async fn exec(&self, request: Request<proto::ExecRequest>) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<Exec, _>(request.options.take(), request, exec).await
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
    check_units(&units, Some(&application))?;
    let parameters = proto::from_struct(parameters.unwrap_or_default());
    let parameters = parameters.ok_or("a number must be finite").in_field("parameters")?;
    Ok(RunActionRequest { controller, model, application, action, parameters, units })
}

pub(super) fn check_units(units: &[String], application: Option<&str>) -> Result<(), Failure> {
    let mut seen = HashSet::new();
    for unit in units {
        let own = names::application_of(unit).in_field("units")?;
        if let Some(other) = application.filter(|&application| application != own) {
            return Err(Failure::invalid_field(
                "units",
                format!("{unit} is not a unit of {other}"),
            ));
        }
        if !seen.insert(unit) {
            return Err(Failure::invalid_field("units", format!("{unit} is named twice")));
        }
    }
    Ok(())
}

fn state_words(states: &[i32]) -> Result<Vec<String>, Failure> {
    let word = |&number: &i32| match TaskState::try_from(number) {
        Ok(TaskState::Unspecified) | Err(_) => Err(format!("{number} is not a task state")),
        Ok(state) => Ok(state.word()),
    };
    states.iter().map(word).collect::<Result<_, _>>().in_field("states")
}

fn exec(request: proto::ExecRequest) -> Result<ExecRequest, Failure> {
    let proto::ExecRequest { controller, model, targets, arguments, script, container, options: _ } =
        request;
    if !(1..=MAX_TARGETS).contains(&targets.len()) {
        return Err(Failure::invalid_field("targets", format!("name from 1 to {MAX_TARGETS}")));
    }
    let check = |target: &String| match target.contains('/') {
        _ if names::is_machine(target) => names::check_machine(target),
        true => names::check_unit_or_leader(target),
        false => names::check_application(target),
    };
    targets.iter().try_for_each(check).in_field("targets")?;
    if arguments.is_empty() == script.is_empty() {
        return Err(Failure::invalid_field("arguments", "give either these or `script`"));
    }
    let command = arguments.concat() + &script;
    if command.contains('\0') || command.len() + arguments.len() > MAX_COMMAND_BYTES {
        let problem = format!(
            "a command has at most {MAX_COMMAND_BYTES} bytes and no NUL; copy a file instead"
        );
        return Err(Failure::invalid_field(
            if script.is_empty() { "arguments" } else { "script" },
            problem,
        ));
    }
    Ok(ExecRequest {
        model: named_model(controller, &model)?,
        targets,
        arguments,
        script,
        container: non_empty(container),
    })
}
