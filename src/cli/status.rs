//! `charmline status`

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag};
use super::output::{diff, table};
use crate::proto::{GetInstanceStatusRequest, GetInstanceStatusResponse, ModelStatus, Word};

const EXAMPLES: &str = "\
Examples:
  charmline status shop
  charmline status shop --no-drift -o json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's name
    name: String,
    /// Do not compare the model with the current revision, which takes a call for each application
    #[arg(long)]
    no_drift: bool,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let request = GetInstanceStatusRequest {
        controller: args.controller.controller,
        name: args.name,
        skip_drift: args.no_drift,
    };
    let status = client.query(client.connector().get_instance_status(request)).await?;
    client.format.print(&status, describe)
}

fn describe(status: &GetInstanceStatusResponse) -> String {
    let instance = status.instance.clone().unwrap_or_default();
    let readiness = if status.ready {
        "ready".to_owned()
    } else {
        format!("not ready: {}", status.outstanding.join("; "))
    };
    let summary = format!(
        "{} (model {}, revision {}): {}, {readiness}",
        instance.name,
        instance.model,
        instance.revision,
        instance.state().word()
    );
    let drift = match (&status.drift[..], status.drift_error.as_str()) {
        ([], "") => None,
        ([], error) => Some(format!("Its drift is not known: {error}")),
        (drift, _) => Some(format!(
            "It has drifted. To be at revision {} it would have to:\n{}",
            instance.revision,
            diff(drift)
        )),
    };
    let sections =
        std::iter::once(summary).chain(status.model.iter().flat_map(tables)).chain(drift);
    sections.collect::<Vec<_>>().join("\n\n")
}

pub fn tables(model: &ModelStatus) -> Vec<String> {
    let applications = model.applications.iter().map(|application| {
        let (status, charm) = (
            application.status.clone().unwrap_or_default(),
            application.charm.clone().unwrap_or_default(),
        );
        [
            application.name.clone(),
            status.raw_state,
            application.units.len().to_string(),
            charm.url,
            charm.channel,
            status.message,
        ]
    });
    let units =
        model.applications.iter().flat_map(|application| application.units.clone()).map(|unit| {
            let (workload, agent) =
                (unit.workload.unwrap_or_default(), unit.agent.unwrap_or_default());
            let name = if unit.leader { unit.name + "*" } else { unit.name };
            [name, workload.raw_state, agent.raw_state, unit.address, workload.message]
        });
    let relations = model.relations.iter().map(|relation| {
        [relation.endpoints.join(" "), relation.interface.clone(), relation.raw_state.clone()]
    });
    let tables = [
        table(["APPLICATION", "STATUS", "UNITS", "CHARM", "CHANNEL", "MESSAGE"], applications),
        table(["UNIT", "WORKLOAD", "AGENT", "ADDRESS", "MESSAGE"], units),
        table(["RELATION", "INTERFACE", "STATE"], relations),
        super::machines::describe(&model.machines),
    ];
    tables.into_iter().filter(|table| table.lines().count() > 1).collect()
}
