//! `charmline feed`

use anyhow::Context;
use parking_lot::Mutex;

use super::client::Client;
use super::flags::ClientFlags;
use super::operations::kind;
use super::output::time;
use crate::proto::watch_feed_response::Body;
use crate::proto::{WatchFeedRequest, WatchFeedResponse, Word};

#[derive(clap::Args)]
pub struct Args {
    /// Begin after this cursor, which is each line's first word [default: from now]
    #[arg(long, value_name = "CURSOR")]
    after: Option<String>,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let cursor = Mutex::new(args.after.unwrap_or_default());
    let open = || async {
        let request = WatchFeedRequest { cursor: cursor.lock().clone() };
        client.server().watch_feed(request).await
    };
    let follow = async {
        let mut stream = client.query(open()).await?;
        loop {
            match stream.message().await {
                Ok(Some(event)) => {
                    cursor.lock().clone_from(&event.cursor);
                    if let Some(line) = describe(&event) {
                        client.format.print(&event, |_| line)?;
                    }
                }
                ended => stream = client.reopen(ended.err(), open).await?,
            }
        }
    };
    let Some(limit) = client.timeout else { return follow.await };
    tokio::time::timeout(limit, follow)
        .await
        .ok()
        .with_context(|| format!("stopped watching after {limit:?}"))?
}

fn describe(WatchFeedResponse { cursor, body }: &WatchFeedResponse) -> Option<String> {
    let (moment, news) = match body.as_ref()? {
        Body::Started(it) => (
            it.create_time,
            format!("{} {} started by {} ({})", kind(it), it.target, it.caller, it.id),
        ),
        Body::Ended(it) => {
            let ending = format!("{} {}", it.state().word(), it.error_reason);
            (it.end_time, format!("{} {} {} ({})", kind(it), it.target, ending.trim_end(), it.id))
        }
        Body::Readiness(instance) => match instance.readiness.as_ref()? {
            known if known.ready => (known.since, format!("{} is ready", instance.name)),
            known => (
                known.since,
                format!("{} is not ready: {}", instance.name, known.outstanding_summary),
            ),
        },
        Body::Heartbeat(_) => return None,
    };
    Some(format!("{cursor} {} {news}", time(moment)))
}
