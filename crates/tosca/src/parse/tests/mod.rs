mod files;
mod limits;
mod meaning;
mod mutation;

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::Value;

use super::{Imports, Upload, parse};
use crate::{Findings, Template};

const EXAMPLE: &str = include_str!("../../../../../examples/topology/adt.yaml");
const TYPES: &str = include_str!("../../../../../examples/topology/types.yaml");
const VERSION: &str = "tosca_definitions_version: tosca_simple_yaml_1_3\n";

/// The three lines that precede each test's own template.
const PRELUDE: &str = "tosca_definitions_version: tosca_simple_yaml_1_3
imports: [types.yaml]
node_types: {App: {derived_from: tosca.nodes.MiCADO.Container.Application.Docker.Deployment}, \
  Vm: {derived_from: tosca.nodes.MiCADO.Compute}}
";

/// Files by URL, and the URLs that were asked for.
#[derive(Default)]
struct Web(BTreeMap<String, String>, Vec<String>);

impl Imports for Web {
    fn fetch(&mut self, url: &str) -> Result<Bytes, String> {
        self.1.push(url.to_owned());
        self.0.get(url).map(|text| text.clone().into()).ok_or_else(|| "not allowed".to_owned())
    }
}

fn upload(main: &str, files: &[(&str, &str)]) -> Upload {
    let files = [("types.yaml", TYPES)].into_iter().chain(files.iter().copied());
    let files = files.map(|(path, text)| (path.to_owned(), text.to_owned().into()));
    Upload::new("adt.yaml", main.to_owned().into(), files.collect())
}

fn read(upload: &Upload, inputs: Value, web: &mut Web) -> Result<Template, Vec<String>> {
    let mut findings = Findings::default();
    let template = parse(upload, inputs.as_object().unwrap().clone(), web, &mut findings);
    assert_eq!(template.is_some(), findings.errors.is_empty());
    template.ok_or_else(|| findings.errors.iter().map(ToString::to_string).collect())
}

fn topology(text: &str, inputs: Value) -> Result<Template, Vec<String>> {
    let main = format!("{PRELUDE}topology_template:{text}");
    read(&upload(&main, &[]), inputs, &mut Web::default())
}

/// Asserts that the template is refused with exactly these errors, in this order.
#[track_caller]
fn assert_refused(result: Result<Template, Vec<String>>, causes: &[&str]) {
    let errors = result.unwrap_err();
    assert_eq!(errors.len(), causes.len(), "{errors:#?}");
    for (error, cause) in errors.iter().zip(causes) {
        assert!(error.contains(cause), "{error:?} lacks {cause:?}");
    }
}
