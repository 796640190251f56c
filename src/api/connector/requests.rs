//! Converts the requests that change an instance on Juju. Each conversion destructures its whole message, so
//! that a new field cannot be left unread.

use formats::names::ModelName;
use formats::{labels, names};
use juju::{Removal, UnitRemoval};

use super::back_end::refuse_for_juju;
use super::charts::ChartFields;
use crate::api::actions::check_units;
use crate::api::fields::{InField, non_empty};
use crate::api::sources::source;
use crate::api::{fields, models, sources};
use crate::failure::Failure;
use crate::inventory::instances::record::MARK_SETTING;
use crate::inventory::models::NamedModel;
use crate::proto;
use crate::workflows::instances::{
    AdoptRequest, ChangeRequest, InstallRequest, NewModelRequest, RollbackRequest,
    SetInstanceLabels, UninstallRequest, UpgradeAction, UpgradeActions, UpgradeRequest,
};

const MAX_ACTIONS: usize = 100;

pub fn install(request: proto::InstallRequest) -> Result<InstallRequest, Failure> {
    refuse_for_juju(&request.chart_fields())?;
    let proto::InstallRequest {
        controller,
        name,
        source: sent,
        model,
        cloud,
        cluster,
        region,
        credential,
        model_config,
        trust,
        parameters,
        atomic,
        dry_run,
        show_values,
        labels,
        wait,
        namespace,
        release,
        value_files: _,
        values: _,
        value_paths: _,
        chart_options: _,
        options: _,
    } = request;
    names::check_model(&name).in_field("name")?;
    labels::check(&labels).in_field("labels")?;
    require_dry_run(show_values, dry_run)?;
    let model = proto::NewModel {
        model,
        cloud,
        cluster,
        region,
        credential,
        model_config,
        namespace,
        release,
    };
    Ok(InstallRequest {
        model: new_model(&name, model)?,
        source: source(sent.unwrap_or_default())?,
        wait: fields::wait_settings(wait)?,
        parameters: sources::parameters(parameters)?,
        after: Vec::new(),
        labels,
        controller,
        name,
        trust,
        atomic,
        dry_run,
        show_values,
    })
}

pub fn upgrade(request: proto::UpgradeRequest) -> Result<UpgradeRequest, Failure> {
    refuse_for_juju(&request.chart_fields())?;
    let proto::UpgradeRequest {
        controller,
        name,
        source: sent,
        parameters,
        keep_parameters,
        trust,
        prune,
        adopt,
        converge,
        force,
        destroy_storage,
        atomic,
        dry_run,
        show_values,
        expected_revision,
        install_if_absent,
        new_model: model,
        before,
        after,
        wait,
        value_files: _,
        values: _,
        value_paths: _,
        chart_options: _,
        recover: _,
        options: _,
    } = request;
    names::check_model(&name).in_field("name")?;
    require_dry_run(show_values, dry_run)?;
    let (removal, wait) = (UnitRemoval { force, destroy_storage }, fields::wait_settings(wait)?);
    if model.is_some() && !install_if_absent {
        return Err(Failure::invalid_field("new_model", "it needs `install_if_absent`"));
    }
    if wait.skip && !after.is_empty() {
        return Err(Failure::invalid_field(
            "after",
            "these follow the wait, so it cannot be skipped",
        ));
    }
    let if_absent = install_if_absent.then(|| new_model(&name, model.unwrap_or_default()));
    Ok(UpgradeRequest {
        if_absent: if_absent.transpose()?,
        common: ChangeRequest {
            controller,
            name,
            removal,
            atomic,
            converge,
            expected_revision,
            dry_run,
            show_values,
            wait,
        },
        source: sent.map(source).transpose()?,
        parameters: sources::parameters(parameters)?,
        actions: UpgradeActions {
            before: actions("before", before)?,
            after: actions("after", after)?,
        },
        keep_parameters,
        trust,
        prune,
        adopt,
    })
}

pub fn rollback(request: proto::RollbackRequest) -> Result<RollbackRequest, Failure> {
    let proto::RollbackRequest {
        controller,
        name,
        revision,
        keep_applications,
        converge,
        force,
        destroy_storage,
        atomic,
        dry_run,
        show_values,
        expected_revision,
        wait,
        recover,
        options: _,
    } = request;
    refuse_for_juju(&[("recover", recover)])?;
    names::check_model(&name).in_field("name")?;
    require_dry_run(show_values, dry_run)?;
    let (removal, wait) = (UnitRemoval { force, destroy_storage }, fields::wait_settings(wait)?);
    Ok(RollbackRequest {
        common: ChangeRequest {
            controller,
            name,
            removal,
            atomic,
            converge,
            expected_revision,
            dry_run,
            show_values,
            wait,
        },
        revision: Some(revision).filter(|number| *number > 0),
        keep_applications,
    })
}

pub fn adopt(request: proto::AdoptRequest) -> Result<AdoptRequest, Failure> {
    let proto::AdoptRequest {
        controller,
        name,
        model,
        wait,
        labels,
        cluster: _,
        namespace: _,
        release: _,
        options: _,
    } = request;
    labels::check(&labels).in_field("labels")?;
    names::check_model(&name).in_field("name")?;
    let model = NamedModel { controller, name: model_or(&name, &model)? };
    Ok(AdoptRequest { name, model, labels, accept: fields::wait_settings(wait)?.accept })
}

pub fn set_labels(request: proto::SetInstanceLabelsRequest) -> Result<SetInstanceLabels, Failure> {
    let proto::SetInstanceLabelsRequest { controller, name, labels, remove, options: _ } = request;
    names::check_model(&name).in_field("name")?;
    if let Some(key) = remove.iter().find(|key| labels.contains_key(*key)) {
        return Err(Failure::invalid_field("remove", format!("{key:?} is also to be set")));
    }
    Ok(SetInstanceLabels { controller, name, labels, remove })
}

fn model_or(instance: &str, model: &str) -> Result<ModelName, Failure> {
    let model: ModelName =
        if model.is_empty() { instance } else { model }.parse().in_field("model")?;
    names::check_model(&model.name).in_field("model")?;
    Ok(model)
}

pub fn uninstall(request: proto::UninstallRequest) -> Result<UninstallRequest, Failure> {
    let proto::UninstallRequest {
        controller,
        name,
        force,
        destroy_storage,
        destroy_model,
        wait,
        options: _,
    } = request;
    names::check_model(&name).in_field("name")?;
    let wait = fields::wait_settings(wait)?;
    Ok(UninstallRequest {
        controller,
        name,
        removal: Removal { force, destroy_storage },
        destroy_model,
        skip_wait: wait.skip,
    })
}

fn new_model(instance: &str, model: proto::NewModel) -> Result<NewModelRequest, Failure> {
    let proto::NewModel {
        model,
        cloud,
        cluster,
        region,
        credential,
        model_config,
        namespace: _,
        release: _,
    } = model;
    let name = model_or(instance, &model)?;
    let (cloud, cluster) = (non_empty(cloud), non_empty(cluster));
    if cloud.is_some() && cluster.is_some() {
        return Err(Failure::invalid_field("cluster", "it cannot go with `cloud`; set one"));
    }
    let config = models::settings("model_config", model_config)?;
    if config.contains_key(MARK_SETTING) {
        let problem =
            format!("{MARK_SETTING:?} is how the service knows its own model; leave it out");
        return Err(Failure::invalid_field("model_config", problem));
    }
    let (region, credential) = (non_empty(region), non_empty(credential));
    Ok(NewModelRequest { name, cloud, cluster, region, credential, config })
}

fn actions(
    field: &'static str,
    sent: Vec<proto::UpgradeAction>,
) -> Result<Vec<UpgradeAction>, Failure> {
    if sent.len() > MAX_ACTIONS {
        return Err(Failure::invalid_field(field, format!("there can be at most {MAX_ACTIONS}")));
    }
    let convert = |proto::UpgradeAction { application, action, parameters, units }| {
        names::check_application(&application).in_field(field)?;
        if action.is_empty() || action.contains(char::is_control) {
            return Err(Failure::invalid_field(field, "each needs the name of an action"));
        }
        check_units(&units, Some(&application)).in_field(field)?;
        let parameters = proto::from_struct(parameters.unwrap_or_default());
        let parameters = parameters.ok_or("a number must be finite").in_field(field)?;
        Ok(UpgradeAction { application, action, parameters, units })
    };
    sent.into_iter().map(convert).collect()
}

/// The changes of a real run are kept with its revision, where a viewer can read them.
pub fn require_dry_run(show_values: bool, dry_run: bool) -> Result<(), Failure> {
    if show_values && !dry_run {
        return Err(Failure::invalid_field("show_values", "it needs `dry_run`"));
    }
    Ok(())
}
