//! Puts what a killed run made into the state, before anything is applied or destroyed.

use serde_json::json;
use tools::terraform::{Address, Change, Command};
use tosca::Part;

use super::unrecorded::Made;
use super::{Settings, Tool, Workspace};
use crate::engine::Update;
use crate::failure::Failure;

const IS_GONE: &str = "Cannot import non-existent remote object";

pub async fn recover(settings: &Settings, workspace: &mut Workspace<'_>) -> Result<(), Failure> {
    let unrecorded = workspace.snapshot().unrecorded.all().to_vec();
    if unrecorded.iter().any(|made| made.id.is_some()) {
        let tool = prepare(settings, workspace, &unrecorded).await?;
        for Made { address, id } in &unrecorded {
            let Some(id) = id else { continue };
            import(&tool, workspace, address, id).await?;
        }
    }
    for Made { address, .. } in unrecorded.into_iter().filter(|made| made.id.is_none()) {
        let warning = format!(
            "Terraform was stopped while it made {address}, and before it gave an id; if the cloud \
             has one too many, remove it by hand"
        );
        workspace.run.operation.commit(Update::new().warn(warning)).await;
        workspace.note([(address, Change::Deleted)]).await?;
    }
    Ok(())
}

/// An import needs the resource to be declared, though with none of its arguments.
async fn prepare(
    settings: &Settings,
    workspace: &mut Workspace<'_>,
    unrecorded: &[Made],
) -> Result<Tool, Failure> {
    let mut main = workspace.snapshot().bare_configuration();
    for Made { address, .. } in unrecorded {
        let block = &mut main["resource"][&address.resource_type][&address.resource_name];
        match &address.resource_key {
            Some(key) => block["for_each"][key] = json!(key),
            None => *block = json!({}),
        }
    }
    let providers = workspace.snapshot().providers.clone();
    let tool = Tool::new(settings, &providers, &Part::default()).await?;
    workspace.configure(main, providers, settings).await?;
    tool.run(Command::Init, workspace).await?;
    Ok(tool)
}

async fn import(
    tool: &Tool,
    workspace: &mut Workspace<'_>,
    made: &Address,
    id: &str,
) -> Result<(), Failure> {
    let address = &made.to_string();
    // The state may still have the resource that this one replaced.
    if workspace.snapshot().state().id_at(made).is_some() {
        tool.run(Command::Forget { address }, workspace).await?;
    }
    match tool.run(Command::Import { address, id }, workspace).await {
        Err(failure) if !failure.message.contains(IS_GONE) => {
            Err(failure
                .within(&format!("cannot take {address} ({id}) back into Terraform's state: ")))
        }
        _ => workspace.note([(made.clone(), Change::Deleted)]).await,
    }
}
