//! `charmline assess`

use std::io;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use formats::yaml;
use kubernetes::health;
use serde_json::Value;

use crate::cli::output::Format;
use crate::proto::{ObjectStatus, Word};
use crate::views;

const MAX_FILE_BYTES: u64 = 64 << 20;

const EXAMPLES: &str = "\
Example:
  charmline assess deployment.yaml -o json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Objects in YAML or JSON, as `kubectl get -o yaml` prints them; - is standard input
    file: PathBuf,
    /// How to print: json is protobuf JSON, with one object on each line
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (name, source) = open(&args.file);
    let objects = source.map_err(Into::into).and_then(read_objects);
    for object in objects.with_context(|| format!("cannot assess {name}"))? {
        args.output.print(&views::object(&object, health::assess(&object)), describe)?;
    }
    Ok(())
}

fn open(file: &Path) -> (String, io::Result<Box<dyn Read>>) {
    if file == "-" {
        return ("standard input".to_owned(), Ok(Box::new(io::stdin())));
    }
    (file.display().to_string(), std::fs::File::open(file).map(|file| Box::new(file) as _))
}

fn read_objects(source: impl Read) -> anyhow::Result<Vec<Value>> {
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over {} MiB", MAX_FILE_BYTES >> 20);
    let documents = yaml::parse_all(&yaml::decode(&bytes)?)?;
    let objects: Vec<Value> = documents.into_iter().flat_map(unlisted).collect();
    ensure!(!objects.is_empty(), "it holds no Kubernetes object");
    for (number, object) in (1..).zip(&objects) {
        let lacks = |field: &&str| object[field].as_str().is_none_or(str::is_empty);
        if let Some(field) = ["apiVersion", "kind"].into_iter().find(lacks) {
            let which = if objects.len() == 1 { "it".to_owned() } else { format!("item {number}") };
            bail!("{which} is not a Kubernetes object, as it has no {field}");
        }
    }
    Ok(objects)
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
