//! `charmline wait`

use anyhow::{Context, ensure};
use kubernetes::health::WantedExpression;

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, WaitFlags, workload_state};
use crate::proto::{
    ApplicationTarget, CheckRequest, JujuTarget, KubernetesTarget, Target, WaitRequest,
    application_target, target,
};

const AFTER_HELP: &str = "\
--accept, --fail-on, --settle and --error-grace are for --model.

Examples:
  charmline wait deploy/web kustomization/apps -n shop
  charmline wait pods -l app=web --for Ready --timeout 5m
  charmline wait kustomization apps --revision 0a1b2c3
  charmline wait --model shop --app ledger --min-ready 1
  charmline wait --model shop --fail-on blocked
  charmline wait --model shop --app ledger --app backup=blocked,waiting
  charmline wait --model shop --for 'cel=size(apps.ledger.units) == 3'";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Objects as kubectl writes them, such as deploy/web or `deploy web`; or kinds alone, with --selector
    #[arg(value_name = "KIND/NAME", required_unless_present = "model")]
    resources: Vec<String>,
    /// Read the targets once, and fail unless all are ready
    #[arg(long)]
    check: bool,
    /// The objects' namespace [default: that of the cluster's credentials]
    #[arg(short, long, requires = "resources")]
    namespace: Option<String>,
    /// A label selector, as in app=web
    #[arg(short = 'l', long, requires = "resources")]
    selector: Option<String>,
    /// A condition such as Synced or Ready=False, jsonpath={.PATH}[=VALUE], cel=EXPRESSION, `create` or `delete`; repeat it for several [default: the kind's health rule]
    #[arg(long = "for", value_name = "CONDITION")]
    conditions: Vec<String>,
    /// The Git commit, digest, tag or chart version that Flux or Argo CD must have applied
    #[arg(long, requires = "resources")]
    revision: Option<String>,
    /// The objects' cluster [default: the server's default]
    #[arg(long, requires = "resources", value_name = "NAME")]
    cluster: Option<String>,
    /// Go on waiting for an object that has failed
    #[arg(long, requires = "resources")]
    while_failed: bool,
    /// Go on waiting for an object that is suspended
    #[arg(long, requires = "resources")]
    while_suspended: bool,
    /// A Juju application to wait for, in --model, with its own acceptable states if need be; repeat it for several
    #[arg(long = "app", requires = "model", value_parser = application, value_name = "NAME[=STATE,...]")]
    applications: Vec<ApplicationTarget>,
    /// A Juju model, as NAME or OWNER/NAME; with no --app and no expression, all of it is waited for
    #[arg(long)]
    model: Option<String>,
    /// Wait for the rest of the model too, beside --app or an expression
    #[arg(long, requires = "model")]
    all: bool,
    /// A regular expression that each unit's status message must match
    #[arg(long, requires = "applications", value_name = "REGEX")]
    message: Option<String>,
    /// Wait for exactly this many units of each application
    #[arg(long, requires = "applications", value_name = "COUNT")]
    units: Option<u32>,
    /// Wait only until this many units of each application are ready
    #[arg(long, requires = "applications", conflicts_with = "units", value_name = "COUNT")]
    min_ready: Option<u32>,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    operation: OperationFlags,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    ensure!(
        !args.wait.no_wait,
        "--no-wait leaves nothing to do; to return at once and leave the wait running, use --detach"
    );
    let (conditions, expressions) = match &args.resources[..] {
        [] => (
            Vec::new(),
            args.conditions.iter().map(|text| expression(text)).collect::<Result<_, _>>()?,
        ),
        _ => (args.conditions, Vec::new()),
    };
    let (words, conditions): (Vec<_>, Vec<_>) =
        conditions.into_iter().partition(|text| text == "delete" || text == "create");
    let resources = match &args.resources[..] {
        [kind, names @ ..]
            if args.selector.is_none()
                && !names.is_empty()
                && !args.resources.concat().contains('/') =>
        {
            names.iter().map(|name| format!("{kind}/{name}")).collect()
        }
        _ => args.resources,
    };
    let objects = resources.into_iter().map(|resource| {
        target::Kind::Kubernetes(KubernetesTarget {
            cluster: args.cluster.clone().unwrap_or_default(),
            resource,
            namespace: args.namespace.clone().unwrap_or_default(),
            selector: args.selector.clone().unwrap_or_default(),
            conditions: conditions.clone(),
            deleted: words.iter().any(|word| word == "delete"),
            exists: words.iter().any(|word| word == "create"),
            revision: args.revision.clone().unwrap_or_default(),
            wait_while_failed: args.while_failed,
            wait_while_suspended: args.while_suspended,
        })
    });
    let count = args
        .units
        .map(application_target::Count::Units)
        .or(args.min_ready.map(application_target::Count::MinReadyUnits));
    let applications = args.model.map(|model| {
        target::Kind::Juju(JujuTarget {
            controller: args.controller.controller,
            model,
            whole_model: args.all || args.applications.is_empty() && expressions.is_empty(),
            expressions,
            applications: args
                .applications
                .into_iter()
                .map(|named| ApplicationTarget {
                    count,
                    message: args.message.clone().unwrap_or_default(),
                    ..named
                })
                .collect(),
            wait: Some(args.wait.options()),
        })
    });
    let targets = objects.chain(applications).map(|kind| Target { kind: Some(kind) }).collect();

    let client = Client::connect(args.client).await?;
    if args.check {
        let found = client.query(client.readiness().check(CheckRequest { targets })).await?;
        client.format.print(&found, |it| {
            if it.ready { "ready".to_owned() } else { it.outstanding.join("\n") }
        })?;
        ensure!(found.ready, "not ready");
        return Ok(());
    }
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = WaitRequest { targets, steps: Vec::new(), options: Some(options) };
    client.follow(detach, || async { client.readiness().wait(request.clone()).await }).await
}

fn application(text: &str) -> Result<ApplicationTarget, String> {
    let (name, states) =
        text.split_once('=').map_or((text, None), |(name, states)| (name, Some(states)));
    let states = states.into_iter().flat_map(|states| states.split(','));
    let accept =
        states.map(|word| workload_state(word).map(Into::into)).collect::<Result<_, _>>()?;
    Ok(ApplicationTarget { name: name.to_owned(), accept, ..ApplicationTarget::default() })
}

fn expression(text: &str) -> anyhow::Result<String> {
    let expression = text.strip_prefix(WantedExpression::PREFIX).map(str::to_owned);
    expression.context("for a model, write --for cel=EXPRESSION; for a state, use --accept")
}
