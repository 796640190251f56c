//! `charmline inspect`

use formats::bundle::Purpose;

use super::client::{Client, Gathered, SourceArgs};
use super::flags::{ClientFlags, ControllerFlag};
use super::output::{say, table};
use crate::charts;
use crate::deployment::Amendments;
use crate::proto::{self, InspectRequest, InspectResponse, InspectedApplication};

const EXAMPLES: &str = "\
Example:
  charmline inspect examples/shop --overlay examples/shop/busy.yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Print only its README
    #[arg(long, conflicts_with = "output")]
    readme: bool,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let format = args.client.output;
    let inspection = match args.source.gather(Purpose::Inspect)? {
        Gathered::Local(fetched) => match fetched.chart().await? {
            Some(chart) => charts::inspect(chart).await?,
            None => fetched.inspect(Amendments::default())?,
        },
        remote => {
            let client = Client::connect(args.client).await?;
            let source = Some(client.send_source(remote).await?);
            let request = InspectRequest {
                source,
                controller: args.controller.controller,
                ..Default::default()
            };
            client.query(client.connector().inspect(request)).await?
        }
    };
    if args.readme {
        anyhow::ensure!(!inspection.readme.is_empty(), "it has no README");
        return say(inspection.readme.replace("\r\n", "\n").trim_end());
    }
    format.print_whole(&inspection, describe)
}

fn describe(source: &InspectResponse) -> String {
    let applications = source.applications.iter().map(|application| {
        let options = application.options.iter().flat_map(|options| options.fields.keys().cloned());
        let units = application.units.map(|units| units.to_string()).unwrap_or_default();
        [
            application.name.clone(),
            application.charm.clone(),
            application.channel.clone(),
            units,
            Vec::from_iter(options.chain(application.trust.then(|| "trust".to_owned()))).join(","),
        ]
    });
    let relations = source.relations.iter().map(|relation| [relation.endpoints.join(" ")]);
    let machines =
        source.machines.iter().map(|machine| [machine.key.clone(), machine.base.clone()]);
    let saas = source.consumed_offers.iter().map(|(name, url)| [name.clone(), url.clone()]);
    let tables = [
        table(["APPLICATION", "CHARM", "CHANNEL", "UNITS", "SETS"], applications),
        table(["RELATION"], relations),
        table(["MACHINE", "BASE"], machines),
        table(["SAAS", "URL"], saas),
        table(["REMOVES"], source.removes.iter().map(|name| [name.clone()])),
        table(
            ["OPTION", "TYPE", "DEFAULT", "DESCRIPTION"],
            source.applications.iter().flat_map(options),
        ),
        table(["ACTION", "DESCRIPTION"], source.applications.iter().flat_map(actions)),
        table(
            ["ACTION", "PARAMETER", "TYPE", "DEFAULT", "DESCRIPTION"],
            source.applications.iter().flat_map(parameters),
        ),
        table(["WARNING"], source.warnings.iter().map(|text| [text.clone()])),
    ];
    let chart = source.chart.iter().map(|inspected| {
        let proto::ChartVersion { name, version, app_version, .. } =
            inspected.chart.clone().unwrap_or_default();
        let heading = table(["CHART", "VERSION", "APP VERSION"], [[name, version, app_version]]);
        format!("{heading}\n\n{}", inspected.values_yaml.trim_end())
    });
    let description = Some(source.description.trim().to_owned()).filter(|text| !text.is_empty());
    let sections = description
        .into_iter()
        .chain(chart)
        .chain(tables.into_iter().filter(|table| table.contains('\n')));
    sections.collect::<Vec<_>>().join("\n\n")
}

fn options(application: &InspectedApplication) -> impl Iterator<Item = [String; 4]> {
    let options = application.declared.iter().flat_map(|charm| &charm.options);
    options.map(|(key, option)| {
        [
            format!("{}.{key}", application.name),
            option.r#type.clone(),
            default(option.default_value.clone().and_then(proto::from_value).as_ref()),
            first_line(&option.description),
        ]
    })
}

fn actions(application: &InspectedApplication) -> impl Iterator<Item = [String; 2]> {
    let actions =
        application.declared.iter().filter_map(|charm| proto::from_struct(charm.actions.clone()?));
    actions.flatten().map(|(name, spec)| {
        [
            format!("{} {name}", application.name),
            first_line(spec["description"].as_str().unwrap_or_default()),
        ]
    })
}

fn parameters(application: &InspectedApplication) -> Vec<[String; 5]> {
    let actions =
        application.declared.iter().filter_map(|charm| proto::from_struct(charm.actions.clone()?));
    let mut rows = Vec::new();
    for (action, schema) in actions.flatten() {
        for (name, spec) in schema["params"].as_object().into_iter().flatten() {
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|all| all.contains(&name.as_str().into()));
            rows.push([
                format!("{} {action}", application.name),
                name.clone(),
                spec["type"].as_str().unwrap_or_default().to_owned(),
                if is_required { "(required)".to_owned() } else { default(spec.get("default")) },
                first_line(spec["description"].as_str().unwrap_or_default()),
            ]);
        }
    }
    rows
}

fn default(value: Option<&serde_json::Value>) -> String {
    const SHOWN_BYTES: usize = 40;
    let value = value.filter(|value| !value.is_null());
    value.map(|value| formats::shorten(&value.to_string(), SHOWN_BYTES)).unwrap_or_default()
}

fn first_line(text: &str) -> String {
    text.trim().lines().next().unwrap_or_default().to_owned()
}
