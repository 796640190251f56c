//! `charmline logs`

use super::client::{Client, explain};
use super::flags::{ClientFlags, ControllerFlag};
use super::output::time;
use crate::proto::stream_model_log_response::Body;
use crate::proto::{LogLevel, LogRecord, StreamModelLogRequest, Word};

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
    /// Stay for new lines
    #[arg(short, long)]
    follow: bool,
    /// How many lines back to begin; 0 is all
    #[arg(short = 'n', long, default_value_t = 100, value_name = "COUNT")]
    lines: u32,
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
        backlog: args.lines,
        follow: args.follow,
        level: args.level.unwrap_or_default().into(),
        sources: args.sources,
        modules: args.modules,
        since: None,
    };
    let show = async {
        let mut stream = client.query(client.models().stream_model_log(request)).await?;
        while let Some(response) = stream.message().await.map_err(explain)? {
            if let Some(Body::Record(record)) = response.body {
                client.format.print(&record, describe)?;
            }
        }
        Ok(())
    };
    let Some(limit) = client.timeout else { return show.await };
    let shown = tokio::time::timeout(limit, show).await;
    shown.unwrap_or_else(|_| Err(anyhow::anyhow!("stopped reading the log after {limit:?}")))
}

fn describe(record: &LogRecord) -> String {
    let LogRecord { source, raw_level, module, text, .. } = record;
    format!("{} {source} {raw_level} {module} {text}", time(record.time))
}

fn level(word: &str) -> Result<LogLevel, &'static str> {
    LogLevel::from_word(word).ok_or("the levels are trace, debug, info, warning and error")
}
