//! `charmline install`

use std::path::Path;

use anyhow::ensure;

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use crate::proto::{CharmhubCharm, InstallRequest, Source, source};

#[derive(clap::Args)]
pub struct Args {
    /// The instance's name, and by default its model's
    name: String,
    /// A bundle file, the folder of a bundle or charm, a zip or tar.gz of one, or ch:NAME for a Charmhub charm
    source: String,
    /// Give the cloud's credential to the applications that ask for it
    #[arg(long)]
    trust: bool,
    /// The model to make, as NAME or OWNER/NAME
    #[arg(long)]
    model: Option<String>,
    /// The cloud for the model [default: the controller's own, or its Kubernetes cloud if the source needs one]
    #[arg(long)]
    cloud: Option<String>,
    /// A cluster from `charmline cluster add` to put the model on
    #[arg(long, conflicts_with = "cloud")]
    cluster: Option<String>,
    /// The channel of a ch: source
    #[arg(long)]
    channel: Option<String>,
    /// The revision of a ch: source
    #[arg(long, requires = "channel")]
    revision: Option<u32>,
    /// The base of a ch: source, as in ubuntu@24.04
    #[arg(long)]
    base: Option<String>,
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
    let client = Client::connect(args.client).await?;
    let source = if args.source.starts_with("ch:") {
        let (channel, base) = (args.channel.unwrap_or_default(), args.base.unwrap_or_default());
        let charm = CharmhubCharm { name: args.source, channel, revision: args.revision, base };
        Source { kind: Some(source::Kind::Charmhub(charm)), ..Source::default() }
    } else {
        ensure!(
            args.channel.is_none() && args.base.is_none(),
            "--channel and --base are for a ch: source; set them in the bundle"
        );
        client.send_source(Path::new(&args.source)).await?
    };
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = InstallRequest {
        controller: args.controller.controller,
        name: args.name,
        source: Some(source),
        model: args.model.unwrap_or_default(),
        cloud: args.cloud.unwrap_or_default(),
        cluster: args.cluster.unwrap_or_default(),
        trust: args.trust,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client.follow(detach, || async { client.connector().install(request.clone()).await }).await
}
