//! `charmline list`

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag};
use super::output::{place, table, time};
use crate::proto::{ListInstancesRequest, ListInstancesResponse, Word};

#[derive(clap::Args)]
pub struct Args {
    /// Only those whose labels match, as in 'team=shop,tier in (db,cache)'
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// Only the charts' instances on this cluster
    #[arg(long)]
    cluster: Option<String>,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let mut request = ListInstancesRequest {
        controller: args.controller.controller,
        page_size: u32::MAX,
        page_token: String::new(),
        selector: args.selector.unwrap_or_default(),
        cluster: args.cluster.unwrap_or_default(),
    };
    let mut all = ListInstancesResponse::default();
    loop {
        let page = client.query(client.connector().list_instances(request.clone())).await?;
        all.instances.extend(page.instances);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return client.format.print(&all, describe);
        }
    }
}

fn describe(all: &ListInstancesResponse) -> String {
    let rows = all.instances.iter().map(|instance| {
        let (place, applications) = match &instance.chart {
            _ if instance.release.is_empty() => {
                (instance.model.clone(), instance.applications.join(","))
            }
            chart => (
                place(instance),
                chart.iter().map(|it| format!("{}-{}", it.name, it.version)).collect(),
            ),
        };
        let ready =
            instance.readiness.as_ref().map_or("unknown", |it| if it.ready { "yes" } else { "no" });
        let labels = instance.labels.iter().map(|(key, value)| format!("{key}={value}"));
        [
            instance.name.clone(),
            instance.state().word(),
            place,
            time(instance.create_time),
            applications,
            ready.to_owned(),
            Vec::from_iter(labels).join(","),
        ]
    });
    table(["NAME", "STATE", "MODEL", "CREATED", "APPLICATIONS", "READY", "LABELS"], rows)
}
