//! `charmline logs`

use jiff::Timestamp;

use super::client::{Client, explain};
use super::flags;
use super::flags::{ClientFlags, ControllerFlag};
use super::output::time;
use crate::proto::stream_model_log_response::Body;
use crate::proto::{
    self, LogLevel, LogRecord, StreamModelLogRequest, StreamModelLogResponse, Word,
};

const EXAMPLES: &str = "\
Example:
  charmline logs shop ledger --follow --level warning";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// Only the lines of these applications, units and machines, as in db, db/0 and 3
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Stay for new lines, and connect again if the stream is cut
    #[arg(short, long)]
    follow: bool,
    /// How many lines back to begin; 0 is all [default: 100, or all with --since]
    #[arg(short = 'n', long, value_name = "COUNT")]
    lines: Option<u32>,
    /// Only lines from this time on, as in 10m or 2026-01-31T12:00:00Z
    #[arg(long, value_parser = flags::moment, value_name = "TIME")]
    since: Option<Timestamp>,
    /// The lowest level to show: trace, debug, info, warning or error [default: all]
    #[arg(long, value_parser = level)]
    level: Option<LogLevel>,
    /// Only this logging module and those under it; repeat it for several
    #[arg(long = "module", value_name = "MODULE")]
    modules: Vec<String>,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let request = StreamModelLogRequest {
        controller: args.controller.controller,
        model: args.model,
        backlog: args.lines.unwrap_or(if args.since.is_some() { 0 } else { 100 }),
        follow: args.follow,
        level: args.level.unwrap_or_default().into(),
        sources: args.sources,
        modules: args.modules,
        since: args.since.map(proto::timestamp),
    };
    let show = show(&client, request);
    let Some(limit) = client.timeout else { return show.await };
    let shown = tokio::time::timeout(limit, show).await;
    shown.unwrap_or_else(|_| Err(anyhow::anyhow!("stopped reading the log after {limit:?}")))
}

async fn show(client: &Client, mut request: StreamModelLogRequest) -> anyhow::Result<()> {
    let mut stream = client.query(client.models().stream_model_log(request.clone())).await?;
    // The lines that bear the latest time. A new stream begins at that time, and repeats them.
    let (mut latest, mut repeats) = (Vec::<LogRecord>::new(), Vec::new());
    loop {
        let cut = match stream.message().await {
            Ok(Some(StreamModelLogResponse { body: Some(Body::Record(record)) })) => {
                if let Some(place) = repeats.iter().position(|it| *it == record) {
                    repeats.swap_remove(place);
                    continue;
                }
                client.format.print(&record, describe)?;
                latest.retain(|earlier| earlier.time == record.time);
                latest.push(record);
                continue;
            }
            Ok(Some(_)) => continue,
            ended if !request.follow => return ended.map(drop).map_err(explain),
            ended => ended.err(),
        };
        if let Some(last) = latest.last() {
            (request.since, request.backlog, repeats) = (last.time, 0, latest.clone());
        }
        stream = client
            .reopen(cut, || async { client.models().stream_model_log(request.clone()).await })
            .await?;
    }
}

fn describe(record: &LogRecord) -> String {
    let LogRecord { source, raw_level, module, text, .. } = record;
    format!("{} {source} {raw_level} {module} {text}", time(record.time))
}

fn level(word: &str) -> Result<LogLevel, &'static str> {
    LogLevel::from_word(word).ok_or("the levels are trace, debug, info, warning and error")
}
