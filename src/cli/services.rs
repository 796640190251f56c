//! `charmline services`

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag};
use super::output::table;
use crate::proto::{
    KubernetesService, KubernetesServicePort, ListInstanceServicesRequest, ListServicesResponse,
};

#[derive(clap::Args)]
pub struct Args {
    /// The instance's name
    name: String,
    /// The cluster to ask [default: the instance's own, or else the server's default]
    #[arg(long)]
    cluster: Option<String>,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let mut request = ListInstanceServicesRequest {
        controller: args.controller.controller,
        name: args.name,
        cluster: args.cluster.unwrap_or_default(),
        page_size: u32::MAX,
        page_token: String::new(),
    };
    let mut all = ListServicesResponse::default();
    loop {
        let page = client.query(client.connector().list_instance_services(request.clone())).await?;
        all.services.extend(page.services);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return client.format.print(&all, |all| describe(&all.services));
        }
    }
}

pub fn describe(services: &[KubernetesService]) -> String {
    let port = |port: &KubernetesServicePort| match port.node_port {
        Some(node_port) => format!("{}:{node_port}/{}", port.port, port.protocol),
        None => format!("{}/{}", port.port, port.protocol),
    };
    let rows = services.iter().map(|service| {
        let ports: Vec<String> = service.ports.iter().map(port).collect();
        [
            service.name.clone(),
            service.r#type.clone(),
            service.cluster_ip.clone(),
            service.external_addresses.join(","),
            ports.join(","),
        ]
    });
    table(["NAME", "TYPE", "CLUSTER IP", "EXTERNAL", "PORTS"], rows)
}
