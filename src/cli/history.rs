//! `charmline history`

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag};
use super::output::{table, time};
use crate::proto;
use crate::proto::{GetRevisionRequest, ListRevisionsRequest, ListRevisionsResponse, Word};

#[derive(clap::Args)]
pub struct Args {
    /// The instance's name
    name: String,
    /// Print the bundle of this revision instead, or a chart's values; 0 is the current one
    #[arg(long, alias = "values", value_name = "REVISION")]
    bundle: Option<u32>,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    if let Some(revision) = args.bundle {
        let request = GetRevisionRequest {
            controller: args.controller.controller,
            name: args.name,
            revision,
        };
        let found = client.query(client.connector().get_revision(request)).await?;
        let text = match found.values.clone().and_then(proto::from_struct) {
            Some(values) => formats::yaml::write(&values)?,
            None => found.bundle_yaml.clone(),
        };
        return client.format.print(&found, |_| text.trim_end().to_owned());
    }
    // An instance keeps far fewer revisions than a page holds.
    let request = ListRevisionsRequest {
        controller: args.controller.controller,
        name: args.name,
        page_size: u32::MAX,
        page_token: String::new(),
    };
    client.format.print(&client.query(client.connector().list_revisions(request)).await?, describe)
}

fn describe(history: &ListRevisionsResponse) -> String {
    let rows = history.revisions.iter().map(|revision| {
        let mark = if revision.number == history.current { "*" } else { "" };
        let kind = match revision.restores {
            0 => revision.kind().word(),
            restored => format!("rollback to {restored}"),
        };
        let chart =
            revision.chart.iter().map(|chart| format!(" ({}-{})", chart.name, chart.version));
        [
            format!("{}{mark}", revision.number),
            kind + &String::from_iter(chart),
            revision.state().word(),
            time(revision.create_time),
            revision.changes.len().to_string(),
            revision.operation_id.clone(),
            revision.error_reason.clone(),
        ]
    });
    table(["REVISION", "KIND", "STATE", "CREATED", "CHANGES", "OPERATION", "ERROR"], rows)
}
