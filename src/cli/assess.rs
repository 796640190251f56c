//! `charmline assess`

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use formats::yaml;
use kubernetes::health::Rules;
use serde::Deserialize;
use serde_json::Value;

use crate::cli::output::Format;
use crate::proto::{ObjectStatus, Word};
use crate::server::read_text;
use crate::views;

const MAX_FILE_BYTES: u64 = 64 << 20;

const EXAMPLES: &str = "\
Examples:
  charmline assess deployment.yaml -o json
  kubectl get deployments --watch -o json | charmline assess -";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Objects in YAML or JSON, as `kubectl get` prints them, with --watch too; - is standard input
    file: PathBuf,
    /// A server's configuration file, whose `health_checks` are applied
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How to print: json is protobuf JSON, with one object on each line
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

pub fn run(Args { file, config, output }: Args) -> anyhow::Result<()> {
    let read = |path: PathBuf| read_rules(&path).with_context(|| path.display().to_string());
    let rules = config.map(read).transpose()?.unwrap_or_default();
    let mut count = 0;
    let mut assess = |documents: Vec<Value>| {
        let objects: Vec<Value> = documents.into_iter().flat_map(unwrapped).collect();
        check(&objects, count)?;
        count += objects.len();
        let show = |object| output.print(&views::object(object, rules.assess(object)), describe);
        objects.iter().try_for_each(show)
    };
    let (name, outcome) = if file == Path::new("-") {
        ("standard input".to_owned(), follow(io::stdin().lock(), &mut assess))
    } else {
        let source = File::open(&file).map_err(Into::into);
        (file.display().to_string(), source.and_then(read_documents).and_then(assess))
    };
    outcome.with_context(|| format!("cannot assess {name}"))?;
    ensure!(count > 0, "cannot assess {name}: it holds no Kubernetes object");
    Ok(())
}

fn read_rules(path: &Path) -> anyhow::Result<Rules> {
    #[derive(Deserialize)]
    struct Config {
        health_checks: Rules,
    }
    let Config { health_checks } = yaml::parse_operator_file(&read_text(path)?)?;
    health_checks.check().map_err(anyhow::Error::msg).context("health_checks")?;
    Ok(health_checks)
}

/// Passes on each JSON document as it arrives, since a watch never ends. Anything else is read whole.
fn follow(
    mut source: impl BufRead,
    mut assess: impl FnMut(Vec<Value>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    loop {
        let mut recorder =
            Recorder { source: source.by_ref().take(MAX_FILE_BYTES), read: Vec::new() };
        match serde_json::Deserializer::from_reader(&mut recorder).into_iter().next() {
            None => return Ok(()),
            Some(Ok(document @ (Value::Object(_) | Value::Array(_)))) => assess(vec![document])?,
            Some(_) => {
                let read = recorder.read;
                return assess(read_documents(read.as_slice().chain(source))?);
            }
        }
    }
}

struct Recorder<R> {
    source: R,
    read: Vec<u8>,
}

impl<R: Read> Read for Recorder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.read.extend(&buffer[..count]);
        Ok(count)
    }
}

fn read_documents(source: impl Read) -> anyhow::Result<Vec<Value>> {
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over {} MiB", MAX_FILE_BYTES >> 20);
    let text = yaml::decode(&bytes)?;
    let as_json: Result<_, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
    as_json.or_else(|json_error| match yaml::parse_all(&text) {
        Err(_) if text.trim_start().starts_with('{') => bail!("it is not valid JSON: {json_error}"),
        documents => Ok(documents?),
    })
}

/// `earlier` is the number of objects before these.
fn check(objects: &[Value], earlier: usize) -> anyhow::Result<()> {
    for (number, object) in (earlier + 1..).zip(objects) {
        let lacks = |field: &&str| object[field].as_str().is_none_or(str::is_empty);
        if let Some(field) = ["apiVersion", "kind"].into_iter().find(lacks) {
            let which = if earlier + objects.len() == 1 {
                "it".to_owned()
            } else {
                format!("item {number}")
            };
            bail!("{which} is not a Kubernetes object, as it has no {field}");
        }
    }
    Ok(())
}

/// The objects in an array, in a list or in an event of a watch, or else the document itself.
fn unwrapped(mut document: Value) -> Vec<Value> {
    match document {
        Value::Array(items) => items.into_iter().flat_map(unwrapped).collect(),
        _ if document["kind"].is_null() && document["object"].is_object() => {
            unlisted(document["object"].take())
        }
        _ => unlisted(document),
    }
}

/// The items of a list, or else the document itself.
fn unlisted(document: Value) -> Vec<Value> {
    let kind = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
    let (Some(kind), Some(items)) = (kind, document["items"].as_array()) else {
        return vec![document];
    };
    let mut items = items.clone();
    // The API server names the type once, on the list. kubectl's plain `List` does so on each item.
    for item in items.iter_mut().filter_map(Value::as_object_mut).filter(|_| !kind.is_empty()) {
        item.entry("apiVersion").or_insert_with(|| document["apiVersion"].clone());
        item.entry("kind").or_insert_with(|| kind.into());
    }
    items
}

fn describe(status: &ObjectStatus) -> String {
    let ObjectStatus { kind, namespace, name, reason, .. } = status;
    let path = if namespace.is_empty() { name.clone() } else { format!("{namespace}/{name}") };
    let subject = format!("{kind} {path}");
    // Controllers' messages may run over several lines.
    let message = status.message.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("{}: {} ({reason}): {message}", subject.trim_end(), status.verdict().word())
}
