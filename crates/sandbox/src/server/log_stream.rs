//! The debug log's websocket: a line that accepts or refuses the request, then the records.

use std::str::FromStr;

use futures::stream::SplitSink;
use futures::{SinkExt, StreamExt};
use http::request::Parts;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, Message};

use super::{WebSocket, request};
use crate::controller::Controller;
use crate::error::{Error, Result};
use crate::facades::unit_tag;
use crate::model::{Level, Model, Record, Source};

type Sink = SplitSink<WebSocket, Message>;

struct Query {
    replay: bool,
    no_tail: bool,
    backlog: usize,
    max_lines: usize,
    level: Level,
    start: Option<Timestamp>,
    entities: Filter,
    modules: Filter,
}

struct Filter {
    include: Vec<String>,
    exclude: Vec<String>,
}

pub async fn serve(
    controller: &Controller,
    socket: WebSocket,
    model_uuid: &str,
    head: &Parts,
) -> tungstenite::Result<()> {
    let (mut sink, incoming) = socket.split();
    let model = request::authorised_model(controller, model_uuid, head);
    match model.and_then(|(model, _)| Ok((model, Query::parse(head)?))) {
        Ok((model, query)) => tokio::select! {
            sent = send_records(&mut sink, &model, &query) => sent?,
            () = model.removed.cancelled() => {}
            // Reading answers pings, and notices when the client has left.
            _ = incoming.take_while(|message| std::future::ready(message.is_ok())).count() => {}
        },
        Err(error) => sink.send(line(json!({"error": error}))).await?,
    }
    sink.close().await
}

async fn send_records(sink: &mut Sink, model: &Model, query: &Query) -> tungstenite::Result<()> {
    let mut records = model.log.after(0);
    let mut seen = records.last().map_or(0, |last| last.number);
    records.retain(|record| query.matches(record));
    if !query.replay && (query.backlog > 0 || query.start.is_none()) {
        records.drain(..records.len().saturating_sub(query.backlog));
    }
    sink.send(line(json!({}))).await?;

    let mut allowance = if query.max_lines == 0 { usize::MAX } else { query.max_lines };
    loop {
        for record in records.iter().filter(|record| query.matches(record)).take(allowance) {
            sink.send(line(describe(record))).await?;
            allowance -= 1;
        }
        if query.no_tail || allowance == 0 {
            return Ok(());
        }
        model.log.grown_beyond(seen).await;
        records = model.log.after(seen);
        seen = records.last().map_or(seen, |last| last.number);
    }
}

impl Query {
    fn parse(head: &Parts) -> Result<Self> {
        let all = |key| request::query(head, key).collect();
        let level = one::<String>(head, "level")?.map(|name| {
            Level::parse(&name).ok_or_else(|| Error::not_valid(format!("level value {name:?}")))
        });
        Ok(Self {
            replay: one(head, "replay")?.unwrap_or_default(),
            no_tail: one(head, "noTail")?.unwrap_or_default(),
            backlog: one(head, "backlog")?.unwrap_or_default(),
            max_lines: one(head, "maxLines")?.unwrap_or_default(),
            level: level.unwrap_or(Ok(Level::Trace))?,
            start: one(head, "startTime")?,
            entities: Filter { include: all("includeEntity"), exclude: all("excludeEntity") },
            modules: Filter { include: all("includeModule"), exclude: all("excludeModule") },
        })
    }

    fn matches(&self, record: &Record) -> bool {
        let (tag, module) = (tag_of(record), record.module());
        let is_entity = |pattern: &str| match pattern.strip_suffix('*') {
            Some(prefix) => tag.starts_with(prefix),
            None => tag == pattern,
        };
        let is_within = |parent: &str| {
            module.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        record.level >= self.level
            && self.start.is_none_or(|start| record.time >= start)
            && self.entities.admits(is_entity)
            && self.modules.admits(is_within)
    }
}

impl Filter {
    fn admits(&self, matches: impl Fn(&str) -> bool) -> bool {
        let any_of = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern));
        (self.include.is_empty() || any_of(&self.include)) && !any_of(&self.exclude)
    }
}

fn one<T: FromStr>(head: &Parts, key: &str) -> Result<Option<T>> {
    let text = request::query(head, key).next().filter(|text| !text.is_empty());
    let parse = |text: String| {
        // Go reads `True` as a boolean too, and python-libjuju writes it so.
        let parsed = text.parse().or_else(|_| text.to_ascii_lowercase().parse());
        parsed.map_err(|_| Error::not_valid(format!("{key} value {text:?}")))
    };
    text.map(parse).transpose()
}

fn tag_of(record: &Record) -> String {
    match record.source {
        Source::Controller => "machine-0".to_owned(),
        _ => unit_tag(&record.unit),
    }
}

fn describe(record: &Record) -> Value {
    json!({
        "tag": tag_of(record),
        "ts": record.time,
        "sev": record.level.name(),
        "mod": record.module(),
        "loc": "",
        "msg": record.message,
    })
}

fn line(value: Value) -> Message {
    Message::text(format!("{value}\n"))
}
