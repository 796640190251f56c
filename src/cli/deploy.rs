//! `charmline deploy`, `refresh` and `attach-resource`

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail};
use formats::directives::StorageRequest;
use serde_json::Value;

use super::client::{Client, open_file};
use super::flags::{self, ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use crate::proto::{
    self, AttachResourcesRequest, CharmResource, DeployApplicationRequest,
    RefreshApplicationRequest, StorageDirective, charm_resource,
};

const DEPLOY_EXAMPLES: &str = "\
Examples:
  charmline deploy shop ./ledger ledger -n 2 --config orders=500
  charmline deploy shop ch:postgresql db --channel 14/stable --storage pgdata=10G";
const REFRESH_EXAMPLES: &str = "\
Examples:
  charmline refresh shop ledger --path ./ledger
  charmline refresh shop db --channel 14/candidate";

#[derive(clap::Args)]
#[command(after_help = DEPLOY_EXAMPLES)]
pub struct DeployArgs {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// A charm's folder or archive, ch:NAME on Charmhub, repo:NAME/PATH, or a URL under a repository
    source: String,
    /// The new application's name
    application: String,
    /// How many units [default: 1, or none for a subordinate]
    #[arg(short = 'n', long = "num-units", value_name = "COUNT")]
    units: Option<u32>,
    /// What to ask of its machines or pods, as in 'cores=2 mem=4G'
    #[arg(long)]
    constraints: Option<String>,
    /// Where to put each unit, as in 3 or lxd:3
    #[arg(long, value_delimiter = ',', value_name = "PLACE")]
    to: Vec<String>,
    /// The space of an endpoint, or with no endpoint the default; repeat it for several
    #[arg(long, value_delimiter = ' ', value_name = "[ENDPOINT=]SPACE")]
    bind: Vec<String>,
    /// Detached storage for the one new unit, as in data/0
    #[arg(long, value_delimiter = ',', value_name = "ID")]
    attach_storage: Vec<String>,
    /// Give the application the cloud's credential
    #[arg(long)]
    trust: bool,
    #[command(flatten)]
    charm: CharmFlags,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    operation: OperationFlags,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

#[derive(clap::Args)]
#[command(after_help = REFRESH_EXAMPLES)]
pub struct RefreshArgs {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// The application
    application: String,
    /// The new charm, if it is not from Charmhub
    #[arg(long = "path", value_name = "CHARM")]
    source: Option<String>,
    /// Keep the charm, and change only its resources
    #[arg(long)]
    keep_charm: bool,
    /// Refresh units that are in error too
    #[arg(long)]
    force_units: bool,
    /// Give the application the cloud's credential, or take it away
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    trust: Option<bool>,
    #[command(flatten)]
    charm: CharmFlags,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    operation: OperationFlags,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

#[derive(clap::Args)]
pub struct AttachArgs {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// The application
    application: String,
    /// A file, which begins with . or /, or else an image
    #[arg(required = true, value_name = "NAME=VALUE")]
    resources: Vec<String>,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    operation: OperationFlags,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

#[derive(clap::Args)]
struct CharmFlags {
    /// The Charmhub channel, as in 14/stable
    #[arg(long)]
    channel: Option<String>,
    /// The Charmhub revision [default: the channel's latest]
    #[arg(long)]
    revision: Option<u32>,
    /// The base, as in ubuntu@24.04
    #[arg(long)]
    base: Option<String>,
    /// An option to set; repeat it for several
    #[arg(long, value_name = "KEY=VALUE")]
    config: Vec<String>,
    /// A file, which begins with . or /, a Charmhub revision, or an image; repeat it for several
    #[arg(long = "resource", value_name = "NAME=VALUE")]
    resources: Vec<String>,
    /// A store's pool, count and size, as in data=ebs,2,10G; repeat it for several
    #[arg(long, value_name = "NAME=DIRECTIVE")]
    storage: Vec<String>,
    /// Pass over the bases that the charm declares, and what it assumes
    #[arg(long)]
    force: bool,
}

pub async fn deploy(args: DeployArgs) -> anyhow::Result<()> {
    let CharmFlags { channel, revision, base, config, resources, storage, force } = args.charm;
    let (config, storage) =
        (proto::to_struct(flags::pairs("--config", &config)?), directives(&storage)?);
    let binding = |text: &String| {
        text.split_once('=').map_or((String::new(), text.clone()), |(a, b)| (a.into(), b.into()))
    };
    let client = Client::connect(args.client).await?;
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = DeployApplicationRequest {
        controller: args.controller.controller,
        model: args.model,
        application: args.application,
        source: Some(client.send_charm(args.source, channel, revision).await?),
        base: base.unwrap_or_default(),
        units: args.units,
        config: Some(config),
        constraints: args.constraints.unwrap_or_default(),
        placement: args.to,
        storage,
        resources: send_resources(&client, &resources).await?,
        trust: args.trust,
        bindings: args.bind.iter().map(binding).collect(),
        attach_storage: args.attach_storage,
        force,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client
        .follow(detach, || async {
            client.applications().deploy_application(request.clone()).await
        })
        .await
}

pub async fn refresh(args: RefreshArgs) -> anyhow::Result<()> {
    let CharmFlags { channel, revision, base, config, resources, storage, force } = args.charm;
    let (config, storage) =
        (proto::to_struct(flags::pairs("--config", &config)?), directives(&storage)?);
    let client = Client::connect(args.client).await?;
    let source = match args.source {
        Some(source) => Some(client.send_charm(source, None, None).await?),
        None => None,
    };
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = RefreshApplicationRequest {
        controller: args.controller.controller,
        model: args.model,
        application: args.application,
        source,
        channel: channel.unwrap_or_default(),
        revision,
        config: Some(config),
        resources: send_resources(&client, &resources).await?,
        force_units: args.force_units,
        keep_charm: args.keep_charm,
        base: base.unwrap_or_default(),
        storage,
        trust: args.trust,
        force,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client
        .follow(detach, || async {
            client.applications().refresh_application(request.clone()).await
        })
        .await
}

pub async fn attach(args: AttachArgs) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = AttachResourcesRequest {
        controller: args.controller.controller,
        model: args.model,
        application: args.application,
        resources: send_resources(&client, &args.resources).await?,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client
        .follow(detach, || async { client.applications().attach_resources(request.clone()).await })
        .await
}

fn directives(arguments: &[String]) -> anyhow::Result<BTreeMap<String, StorageDirective>> {
    let read = |(name, text): (String, Value)| {
        let parsed = text.as_str().unwrap_or_default().parse();
        let StorageRequest { pool, size_mib, count } =
            parsed.map_err(anyhow::Error::msg).with_context(|| format!("--storage {name}"))?;
        Ok((name, StorageDirective { pool, size_mib, count: Some(count) }))
    };
    flags::pairs("--storage", arguments)?.into_iter().map(read).collect()
}

async fn send_resources(
    client: &Client,
    arguments: &[String],
) -> anyhow::Result<BTreeMap<String, CharmResource>> {
    let (mut kinds, mut files) = (BTreeMap::new(), BTreeMap::new());
    for (name, value) in flags::pairs("resource", arguments)? {
        let text = value.as_str().unwrap_or_default();
        if text.starts_with(['.', '/']) {
            files.insert(
                name,
                open_file(Path::new(text)).with_context(|| format!("cannot read {text}"))?,
            );
        } else if let Ok(revision) = text.parse() {
            kinds.insert(name, charm_resource::Kind::Revision(revision));
        } else if Path::new(text).is_file() {
            bail!("{text} could be a file or an image; for the file, write ./{text}");
        } else {
            let image = proto::OciImage { reference: text.to_owned(), ..Default::default() };
            kinds.insert(name, charm_resource::Kind::Image(image));
        }
    }
    let files = client.send_files(files).await?.into_iter();
    kinds.extend(files.map(|(name, file)| (name, charm_resource::Kind::File(file))));
    Ok(kinds.into_iter().map(|(name, kind)| (name, CharmResource { kind: Some(kind) })).collect())
}
