//! `charmline wait`

use anyhow::ensure;

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use crate::proto::{
    ApplicationTarget, JujuTarget, KubernetesTarget, Target, WaitRequest, application_target,
    target,
};

const AFTER_HELP: &str = "\
--accept, --settle and --error-grace are for --app.

Examples:
  charmline wait deploy/web kustomization/apps -n shop
  charmline wait pods -l app=web --for Ready --timeout 5m
  charmline wait kustomization apps --revision 0a1b2c3
  charmline wait --model shop --app ledger --min-ready 1";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Objects as kubectl writes them, such as deploy/web or `deploy web`; or kinds alone, with --selector
    #[arg(value_name = "KIND/NAME", required_unless_present = "applications")]
    resources: Vec<String>,
    /// The objects' namespace [default: that of the cluster's credentials]
    #[arg(short, long, requires = "resources")]
    namespace: Option<String>,
    /// A label selector, as in app=web
    #[arg(short = 'l', long, requires = "resources")]
    selector: Option<String>,
    /// A condition such as Synced or Ready=False, jsonpath={.PATH}[=VALUE], `create` or `delete`; repeat it for several [default: the kind's health rule]
    #[arg(long = "for", requires = "resources", value_name = "CONDITION")]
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
    /// A Juju application to wait for, in --model; repeat it for several
    #[arg(long = "app", requires = "model", value_name = "NAME")]
    applications: Vec<String>,
    /// The applications' model, as NAME or OWNER/NAME
    #[arg(long, requires = "applications")]
    model: Option<String>,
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
    let (words, conditions): (Vec<_>, Vec<_>) =
        args.conditions.into_iter().partition(|text| text == "delete" || text == "create");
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
            applications: args
                .applications
                .into_iter()
                .map(|name| ApplicationTarget { name, count })
                .collect(),
            wait: Some(args.wait.options()),
        })
    });
    let targets = objects.chain(applications).map(|kind| Target { kind: Some(kind) }).collect();

    let client = Client::connect(args.client).await?;
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = WaitRequest { targets, steps: Vec::new(), options: Some(options) };
    client.follow(detach, || async { client.readiness().wait(request.clone()).await }).await
}
