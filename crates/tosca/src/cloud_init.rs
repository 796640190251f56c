//! A machine's cloud-init: the operator's file or the upload's, with the node's `cloud_config` added.

use formats::{listing, yaml};
use serde_json::{Map, Value};

use super::{Findings, Input, Node};

pub const SITE_FILE: &str = "cloud_init_worker.yaml";
/// A template may name only these of the site's files, since its translation shows their content.
const SITE_PREFIX: &str = "cloud_init";
/// With `context.insert`, the node's list items go before this item.
const PLACEHOLDER: &str = "echo micado runcmd placeholder";
/// The length limit for a Kubernetes label's value, which the machine's name becomes.
const LONGEST_NAME: usize = 63;
/// This limit is far above any cloud's for user data. Each node holds its own copy.
const MAX_BYTES: usize = 256 << 10;

type Config = Map<String, Value>;

pub fn build(
    input: Input<'_>,
    node: &Node,
    context: Option<&Value>,
    worker_name: &str,
    findings: &mut Findings,
) -> Option<Value> {
    let context = context.unwrap_or(&Value::Null);
    if context["path"].is_null() && !input.site.contains_key(SITE_FILE) {
        let message = format!(
            "node {}: the site has no {SITE_FILE}, so nothing joins its machines to a cluster",
            node.name
        );
        findings.warn(&node.place, message);
    }
    combine(input, context, worker_name)
        .map(Value::Object)
        .map_err(|problem| findings.refuse(&node.place, format!("node {}: {problem}", node.name)))
        .ok()
}

/// What the operator's own file gives by itself, for a node with this context.
pub fn operators_part(
    input: Input<'_>,
    context: Option<&Value>,
    worker_name: &str,
) -> Option<Value> {
    let named = context.and_then(|context| of_site(input, context["path"].as_str()?));
    let text = named.or(input.site.get(SITE_FILE))?;
    read(SITE_FILE, &with_name(text, worker_name)).ok().map(Value::Object)
}

pub fn text(config: &Value) -> String {
    // JSON is YAML too.
    format!("#cloud-config\n{}", yaml::write(config).unwrap_or_else(|_| format!("{config}\n")))
}

fn combine(input: Input<'_>, context: &Value, worker_name: &str) -> Result<Config, String> {
    if !context.is_object() && !context.is_null() {
        return Err("context must be a map".into());
    }
    // The name is pasted into YAML, and into shell commands there.
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    if worker_name.len() > LONGEST_NAME || !worker_name.bytes().all(is_plain) {
        return Err(format!(
            "a machine's name can have only letters, digits and hyphens, {LONGEST_NAME} at most"
        ));
    }
    let (what, start) = match text_in(context, "path")? {
        Some(path) => ("the file that context.path names", named(input, path)?),
        None => (SITE_FILE, input.site.get(SITE_FILE).cloned().unwrap_or_default()),
    };
    let mut config = read(what, &with_name(&start, worker_name))?;
    let own = read("context.cloud_config", text_in(context, "cloud_config")?.unwrap_or_default())?;
    for (key, addition) in own {
        add(config.entry(&key).or_insert(Value::Null), addition, context["insert"] == true)
            .map_err(|kind| format!("context.cloud_config: {key} must be {kind}"))?;
    }
    Ok(config)
}

fn text_in<'a>(context: &'a Value, key: &str) -> Result<Option<&'a str>, String> {
    match &context[key] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        _ => Err(format!("context.{key} must be text")),
    }
}

fn named(input: Input<'_>, path: &str) -> Result<String, String> {
    match (input.upload.file(path), of_site(input, path)) {
        (Ok(Some(file)), _) => {
            Ok(yaml::decode(&file).map_err(|error| format!("context.path: {error}"))?.into_owned())
        }
        (_, Some(text)) => Ok(text.clone()),
        (Err(problem), None) => Err(format!("context.path: {problem}")),
        (Ok(None), None) => {
            let offered = input.site.keys().filter(|name| name.starts_with(SITE_PREFIX));
            let offered = listing(offered.map(|name| format!("system/{name}")));
            Err(format!(
                "context.path names no file of the upload; send it with the template, or name one of the site's ({offered})"
            ))
        }
    }
}

/// MiCADO keeps the site's files in a folder called `system`.
fn of_site<'a>(input: Input<'a>, path: &str) -> Option<&'a String> {
    let mut parts = path.rsplit('/');
    let name = parts.next().filter(|name| name.starts_with(SITE_PREFIX))?;
    input.site.get(name).filter(|_| parts.next() == Some("system"))
}

/// Fills in `{{ worker_name }}`. This is no template engine: all other braces stay as they are.
fn with_name(text: &str, worker_name: &str) -> String {
    let mut pieces = text.split("{{");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let after_name = piece.trim_start().strip_prefix("worker_name");
        match after_name.and_then(|rest| rest.trim_start().strip_prefix("}}")) {
            Some(rest) => filled.extend([worker_name, rest]),
            None => filled.extend(["{{", piece]),
        }
    }
    filled
}

fn read(what: &str, text: &str) -> Result<Config, String> {
    let too_large = || format!("{what} is larger than {} KiB", MAX_BYTES >> 10);
    if text.len() > MAX_BYTES {
        return Err(too_large());
    }
    match yaml::parse(text).map_err(|error| format!("{what} is not valid YAML: {error}"))? {
        Value::Null => Ok(Config::new()),
        // YAML aliases can expand a short text past the limit.
        expanded if expanded.to_string().len() > MAX_BYTES => Err(too_large()),
        Value::Object(config) => Ok(config),
        _ => Err(format!("{what} must be a YAML map, as cloud-config is")),
    }
}

/// Merges `addition` into `base`. A list or map is extended and never replaced, since it may hold
/// the steps that join the machine to its cluster.
fn add(base: &mut Value, addition: Value, insert: bool) -> Result<(), &'static str> {
    match (base, addition) {
        (_, Value::Null) => {}
        (Value::Array(items), Value::Array(more)) => {
            let placeholder = items.iter().position(|item| item == PLACEHOLDER);
            let at = if insert { placeholder.unwrap_or(0) } else { items.len() };
            items.splice(at..at, more);
        }
        (Value::Object(members), Value::Object(more)) => members.extend(more),
        (Value::String(text), Value::String(more)) => text.push_str(&more),
        (Value::Array(_), _) => return Err("a list"),
        (Value::Object(_), _) => return Err("a map"),
        (base, addition) => *base = addition,
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;
    use crate::{Template, Upload};

    fn combined(context: Value) -> Result<Value, String> {
        let site = format!("runcmd: ['join {{{{worker_name}}}}', {PLACEHOLDER}]\nupgrade: false");
        let others = ["cloud_init_edge.yaml", "auth_data.yaml"]
            .map(|name| (name.to_owned(), "edge: true".to_owned()));
        let site = others.into_iter().chain([(SITE_FILE.to_owned(), site)]).collect();
        let own = "runcmd: ['{{ worker_name }} {{ 6 * 7 }}']";
        let files = BTreeMap::from([("own.yaml".to_owned(), own.into())]);
        let (template, upload) = (Template::default(), Upload::new("adt.yaml", "".into(), files));
        let input = Input { application: "app", template: &template, upload: &upload, site: &site };
        combine(input, &context, "w").map(Value::Object)
    }

    #[test]
    fn a_nodes_config_is_appended_unless_it_is_inserted() {
        let own = "runcmd: [mine]\nupgrade: true\nnew: 1";
        assert_eq!(
            combined(json!({"cloud_config": own})).unwrap(),
            json!({"runcmd": ["join w", PLACEHOLDER, "mine"], "upgrade": true, "new": 1})
        );
        let inserted = combined(json!({"cloud_config": own, "insert": true, "append": true}));
        assert_eq!(inserted.unwrap()["runcmd"], json!(["join w", "mine", PLACEHOLDER]));
        let replacing = combined(json!({"cloud_config": "runcmd: mine"}));
        assert!(replacing.unwrap_err().contains("runcmd must be a list"));
    }

    #[test]
    fn a_path_may_name_one_of_the_sites_cloud_init_files_and_no_other() {
        for path in ["system/cloud_init_edge.yaml", "./system/cloud_init_edge.yaml"] {
            assert_eq!(combined(json!({"path": path})).unwrap(), json!({"edge": true}));
        }
        for path in
            ["system/auth_data.yaml", "system/cloud_init_x.yaml", "mine/cloud_init_edge.yaml"]
        {
            let refusal = combined(json!({"path": path})).unwrap_err();
            assert!(
                refusal.contains("(system/cloud_init_edge.yaml, system/cloud_init_worker.yaml)"),
                "{refusal}"
            );
        }
    }

    #[test]
    fn a_path_is_a_file_of_the_upload_and_is_not_rendered() {
        let own = combined(json!({"path": "own.yaml"}));
        assert_eq!(own.unwrap(), json!({"runcmd": ["w {{ 6 * 7 }}"]}));
        for outside in ["Cargo.toml", "../own.yaml", "/own.yaml"] {
            assert!(combined(json!({"path": outside})).unwrap_err().contains("context.path"));
        }
    }
}
