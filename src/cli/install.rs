//! `charmline install`

use formats::bundle::Purpose;

use super::chart_flags::ChartFlags;
use super::client::{Client, SourceArgs};
use super::flags::{
    ClientFlags, ControllerFlag, DryRunFlags, NewModelFlags, OperationFlags, ParameterFlags,
    ReleaseFlags, WaitFlags, labels,
};
use crate::proto::{InstallRequest, NewModel};

const EXAMPLES: &str = "\
Examples:
  charmline install shop examples/shop
  charmline install shop examples/shop --overlay examples/shop/busy.yaml --dry-run
  charmline install db ch:postgresql --channel 14/stable --atomic --timeout 20m
  charmline install web examples/greeter -n web --values prod.yaml --set replicas=2";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's name, and by default its model's or its release's
    name: String,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    parameters: ParameterFlags,
    /// If it fails, times out or is cancelled, remove the new model or release
    #[arg(long)]
    atomic: bool,
    #[command(flatten)]
    preview: DryRunFlags,
    /// Give the cloud's credential to the applications that ask for it
    #[arg(long)]
    trust: bool,
    /// A label for the instance; repeat it for several
    #[arg(long = "label", value_name = "KEY=VALUE")]
    labels: Vec<String>,
    #[command(flatten)]
    new_model: NewModelFlags,
    #[command(flatten)]
    release: ReleaseFlags,
    #[command(flatten)]
    chart: ChartFlags,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    operation: OperationFlags,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(mut args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let gathered = args.source.gather(Purpose::Deploy)?;
    let is_chart = args.release != ReleaseFlags::default()
        || args.chart.are_given()
        || gathered.is_chart().await?;
    let value_paths = args.chart.paths(&args.parameters.take_values(is_chart))?;
    let (value_files, chart_options) = (args.chart.files()?, args.chart.options()?);
    let parameters = args.parameters.parameters()?;
    let labels = labels(&args.labels)?;
    let NewModel { model, cloud, cluster, region, credential, model_config, namespace, release } =
        args.new_model.model(args.release)?;
    let source = client.send_source(gathered).await?;
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = InstallRequest {
        controller: args.controller.controller,
        name: args.name,
        source: Some(source),
        model,
        cloud,
        cluster,
        region,
        credential,
        model_config,
        trust: args.trust,
        parameters,
        atomic: args.atomic,
        labels,
        namespace,
        release,
        value_files,
        values: None,
        value_paths,
        chart_options,
        dry_run: args.preview.dry_run,
        show_values: args.preview.show_values,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client.follow(detach, || async { client.connector().install(request.clone()).await }).await
}
