//! `charmline status`

use std::time::Duration;

use anyhow::Context;

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag};
use super::output::{Format, complain, diff, place, say, table};
use crate::proto::watch_model_status_response::Body;
use crate::proto::{
    GetInstanceStatusRequest, GetInstanceStatusResponse, Instance, ModelStatus,
    WatchModelStatusRequest, Word,
};

const CHART_INTERVAL: Duration = Duration::from_secs(2);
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
    /// Stay, and show it again whenever its model changes
    #[arg(short, long)]
    watch: bool,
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
    let show = async || {
        let status = client.query(client.connector().get_instance_status(request.clone())).await?;
        client.format.print(&status, describe)
    };
    if !args.watch {
        return show().await;
    }
    let located = GetInstanceStatusRequest { skip_drift: true, ..request.clone() };
    let instance = client.query(client.connector().get_instance_status(located)).await?.instance;
    let Instance { model, release, .. } = instance.unwrap_or_default();
    if !release.is_empty() {
        return watch_chart(&client, &request).await;
    }
    watch(&client, request.controller.clone(), model, async |_| show().await).await
}

/// A release has no stream of its own, so it is read again and again.
async fn watch_chart(client: &Client, request: &GetInstanceStatusRequest) -> anyhow::Result<()> {
    let follow = async {
        let mut shown = None;
        loop {
            let status =
                client.query(client.connector().get_instance_status(request.clone())).await?;
            if shown.replace(status.clone()).as_ref() != Some(&status) {
                if client.format != Format::Json {
                    separate()?;
                }
                client.format.print(&status, describe)?;
            }
            tokio::time::sleep(CHART_INTERVAL).await;
        }
    };
    until_timeout(client, follow).await
}

/// Calls `show` with a model's status, now and after each change, until the timeout if there is one.
pub async fn watch(
    client: &Client,
    controller: String,
    model: String,
    show: impl AsyncFn(ModelStatus) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let request = WatchModelStatusRequest { controller, model };
    let open = || async { client.models().watch_model_status(request.clone()).await };
    let follow = async {
        let mut stream = client.query(open()).await?;
        loop {
            match stream.message().await.map(|it| it.map(|response| response.body)) {
                Ok(Some(Some(Body::Status(status)))) => {
                    if client.format != Format::Json {
                        separate()?;
                    }
                    show(status).await?;
                }
                Ok(Some(Some(Body::Outage(outage)))) => complain(outage),
                Ok(Some(_)) => {}
                ended => stream = client.reopen(ended.err(), open).await?,
            }
        }
    };
    until_timeout(client, follow).await
}

async fn until_timeout(
    client: &Client,
    follow: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    let Some(limit) = client.timeout else { return follow.await };
    tokio::time::timeout(limit, follow)
        .await
        .ok()
        .with_context(|| format!("stopped watching after {limit:?}"))?
}

/// Clears a terminal. Elsewhere it marks where the next status begins.
fn separate() -> anyhow::Result<()> {
    let screen = console::Term::stdout();
    if screen.is_term() {
        Ok(screen.clear_screen()?)
    } else {
        say(format_args!("--- {:.0}", jiff::Timestamp::now()))
    }
}

fn describe(status: &GetInstanceStatusResponse) -> String {
    let instance = status.instance.clone().unwrap_or_default();
    let readiness = if status.ready {
        "ready".to_owned()
    } else {
        format!("not ready: {}", status.outstanding.join("; "))
    };
    let summary = format!(
        "{} ({}, revision {}): {}, {readiness}",
        instance.name,
        place(&instance),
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
    let objects = status.objects.iter().map(|it| {
        [
            format!("{}/{}", it.kind, it.name),
            it.namespace.clone(),
            it.verdict().word(),
            it.message.clone(),
        ]
    });
    let objects = (!status.objects.is_empty())
        .then(|| table(["OBJECT", "NAMESPACE", "VERDICT", "MESSAGE"], objects));
    let sections = std::iter::once(summary)
        .chain(status.model.iter().flat_map(tables))
        .chain(objects)
        .chain(drift);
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
    let storage = model
        .storage
        .iter()
        .cloned()
        .map(|it| [it.id, it.unit, it.pool, it.size_mib.to_string(), it.raw_state]);
    let open =
        model.applications.iter().flat_map(|it| &it.units).filter(|it| !it.open_ports.is_empty());
    let ports = open.map(|unit| [unit.name.clone(), unit.open_ports.join(" ")]);
    let tables = [
        table(["APPLICATION", "STATUS", "UNITS", "CHARM", "CHANNEL", "MESSAGE"], applications),
        table(["UNIT", "WORKLOAD", "AGENT", "ADDRESS", "MESSAGE"], units),
        table(["RELATION", "INTERFACE", "STATE"], relations),
        super::machines::describe(&model.machines),
        table(["STORAGE", "UNIT", "POOL", "MIB", "STATE"], storage),
        table(["UNIT", "OPEN PORTS"], ports),
    ];
    tables.into_iter().filter(|table| table.lines().count() > 1).collect()
}
