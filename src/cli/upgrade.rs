//! `charmline upgrade`

use anyhow::ensure;
use formats::bundle::Purpose;

use super::chart_flags::ChartFlags;
use super::client::{Client, SourceArgs};
use super::confirm::ConfirmFlag;
use super::flags::{
    ClientFlags, ControllerFlag, DryRunFlags, NewModelFlags, OperationFlags, ParameterFlags,
    ReleaseFlags, WaitFlags,
};
use crate::proto::{ListRevisionsRequest, NewModel, UpgradeAction, UpgradeRequest};

const AFTER_HELP: &str = "\
Without SOURCE, --set, --scale and --values apply to the current revision.

Examples:
  charmline upgrade shop examples/shop --overlay examples/shop/busy.yaml
  charmline upgrade shop --set ledger.orders=500 --scale storefront=3
  charmline upgrade db ch:postgresql --install --atomic --before postgresql/pre-upgrade-check
  charmline upgrade web helm:shop/greeter --version ^2 --keep-parameters --atomic";

#[derive(clap::Args)]
#[command(mut_arg("source", |source| source.required(false).required_unless_present_any(["options", "scale", "converge", "value_files", "set_string", "object_label", "node_selector", "no_wait_for", "recover"])))]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The instance's name
    name: String,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    parameters: ParameterFlags,
    /// Give the cloud's credential to the applications that ask for it and lack it
    #[arg(long)]
    trust: bool,
    /// Remove the applications and machines that have left the bundle
    #[arg(long)]
    prune: bool,
    /// Take over the applications, offers or objects that the source names and somebody else made
    #[arg(long)]
    adopt: bool,
    /// Refresh and remove units even if they are in error
    #[arg(long)]
    force: bool,
    /// Delete the storage of removed units, or the claims that have left a chart
    #[arg(long)]
    destroy_storage: bool,
    /// If it fails, times out or is cancelled, change back what it changed
    #[arg(long)]
    atomic: bool,
    /// Also remove the units, options and relations that others added; their applications need --prune too
    #[arg(long)]
    converge: bool,
    /// Carry over the overlays, --values, --set and --scale of the current revision
    #[arg(long)]
    keep_parameters: bool,
    /// Install it if there is no such instance
    #[arg(long, requires = "source")]
    install: bool,
    /// An action to run on the leader before the first change; if it fails, so does the upgrade
    #[arg(long, value_parser = action, value_name = "APP/ACTION")]
    before: Vec<UpgradeAction>,
    /// An action to run on the leader once all is ready; if it fails, so does the upgrade
    #[arg(long, value_parser = action, value_name = "APP/ACTION", conflicts_with = "no_wait")]
    after: Vec<UpgradeAction>,
    #[command(flatten)]
    new_model: NewModelFlags,
    #[command(flatten)]
    release: ReleaseFlags,
    #[command(flatten)]
    chart: ChartFlags,
    /// For a chart whose release another Helm left pending: mark that revision as failed, and go on
    #[arg(long, help_heading = "Chart")]
    recover: bool,
    /// Refuse unless this is the current revision
    #[arg(long, value_name = "NUMBER")]
    expected_revision: Option<u32>,
    #[command(flatten)]
    preview: DryRunFlags,
    #[command(flatten)]
    confirm: ConfirmFlag,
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
    let gathered =
        args.source.is_given().then(|| args.source.gather(Purpose::Deploy)).transpose()?;
    let is_chart = match &gathered {
        _ if args.release != ReleaseFlags::default() || args.chart.are_given() => true,
        Some(gathered) if gathered.is_chart().await? => true,
        _ => args.parameters.has_set() && is_of_chart(&client, &args.controller, &args.name).await,
    };
    let value_paths = args.chart.paths(&args.parameters.take_values(is_chart))?;
    let (value_files, chart_options) = (args.chart.files()?, args.chart.options()?);
    let parameters = args.parameters.parameters()?;
    let new_model =
        Some(args.new_model.model(args.release)?).filter(|model| *model != NewModel::default());
    ensure!(
        args.install || new_model.is_none(),
        "the flags for a new model or release need --install"
    );
    let mut source = None;
    if let Some(gathered) = gathered {
        source = Some(client.send_source(gathered).await?);
    }
    let has_request_id = args.operation.has_request_id();
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let mut request = UpgradeRequest {
        controller: args.controller.controller,
        name: args.name,
        source,
        parameters,
        trust: args.trust,
        prune: args.prune,
        adopt: args.adopt,
        force: args.force,
        destroy_storage: args.destroy_storage,
        atomic: args.atomic,
        dry_run: args.preview.dry_run,
        show_values: args.preview.show_values,
        converge: args.converge,
        expected_revision: args.expected_revision,
        keep_parameters: args.keep_parameters,
        install_if_absent: args.install,
        new_model,
        before: args.before,
        after: args.after,
        value_files,
        values: None,
        value_paths,
        chart_options,
        recover: args.recover,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    if !request.dry_run && !request.recover {
        let dry_run = |options| {
            let request =
                UpgradeRequest { dry_run: true, options: Some(options), ..request.clone() };
            async { client.connector().upgrade(request).await }
        };
        let seen = args.confirm.ask(&client, request.destroy_storage, dry_run).await?;
        request.expected_revision = request.expected_revision.or(seen.filter(|_| !has_request_id));
    }
    client.follow(detach, || async { client.connector().upgrade(request.clone()).await }).await
}

/// `--set` is written alike for both back ends. An error is left for the upgrade itself to report.
async fn is_of_chart(client: &Client, controller: &ControllerFlag, name: &str) -> bool {
    let (controller, name) = (controller.controller.clone(), name.to_owned());
    let request = ListRevisionsRequest { controller, name, page_size: 1, ..Default::default() };
    let history = client.query(client.connector().list_revisions(request)).await;
    history.is_ok_and(|history| history.revisions.iter().any(|revision| revision.chart.is_some()))
}

fn action(text: &str) -> Result<UpgradeAction, &'static str> {
    let (application, action) = text.split_once('/').ok_or("write APP/ACTION")?;
    Ok(UpgradeAction {
        application: application.into(),
        action: action.into(),
        ..Default::default()
    })
}
