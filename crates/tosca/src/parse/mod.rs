//! From an upload to a checked [`Template`].
//!
//! Reading goes on after an error, so that all findings are reported together. What could not be
//! worked out becomes [`tree::Shape::Unknown`], about which no later check complains again.

mod cache;
mod constraints;
mod documents;
mod functions;
mod inputs;
mod interfaces;
mod layout;
mod nodes;
mod outputs;
mod policies;
mod report;
mod requirements;
mod schema;
#[cfg(test)]
mod tests;
mod trail;
mod tree;
mod types;
mod upload;

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::{Map, Value};

use self::documents::Documents;
use self::layout::Layout;
use self::report::Report;
use self::tree::Item;
use self::types::Registry;
pub use self::upload::Upload;
use super::{Findings, Template};

/// Where imports by URL come from. Only `http` and `https` URLs are asked for.
pub trait Imports {
    fn fetch(&mut self, url: &str) -> Result<Bytes, String>;
}

/// What is known about the template as a whole.
struct Context<'a> {
    report: &'a Report,
    types: Registry<'a>,
    repositories: BTreeMap<String, String>,
    inputs: BTreeMap<&'a str, Item>,
    layout: Layout<'a>,
}

/// Reads a template with the caller's inputs. Returns `None` if it adds an error to `findings`.
pub fn parse(
    upload: &Upload,
    inputs: Map<String, Value>,
    imports: &mut dyn Imports,
    findings: &mut Findings,
) -> Option<Template> {
    let report = Report::default();
    let documents = Documents::load(upload, imports, &report);
    let template = assemble(&documents, inputs, &report);
    let is_valid = report.finish(findings);
    template.filter(|_| is_valid)
}

fn assemble(documents: &Documents, given: Map<String, Value>, report: &Report) -> Option<Template> {
    let entry = documents.all.first()?;
    let mut context = Context {
        report,
        types: Registry::new(documents, report),
        repositories: documents.repositories(report),
        inputs: BTreeMap::new(),
        layout: Layout::default(),
    };
    let substitutes = layout::substitutes(documents, report);
    let parts: Vec<_> = [entry].into_iter().chain(substitutes.values().copied()).collect();
    let topologies: Vec<_> = parts.iter().filter_map(|part| part.topology(report)).collect();
    let secrets = context.bind_inputs(&topologies, given);
    context.layout = context.lay_out(entry, &substitutes);
    Some(Template {
        nodes: context.layout.slots.iter().filter_map(|slot| context.node(slot)).collect(),
        policies: topologies.iter().flat_map(|topology| context.policies(topology)).collect(),
        outputs: topologies.iter().rev().flat_map(|topology| context.outputs(topology)).collect(),
        repositories: context.repositories,
        secrets,
    })
}
