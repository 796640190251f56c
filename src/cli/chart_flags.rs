//! The flags that only a Helm chart has.

use std::path::PathBuf;

use anyhow::Context;
use formats::chart::values::{self, Values};
use prost_types::Struct;

use super::client::read_file;
use super::flags::{labels, pairs};
use crate::proto::{self, ChartOptions, ValuesFile, values_file};

#[derive(clap::Args, Default, PartialEq)]
pub struct ChartFlags {
    /// A file of values; several apply in order
    #[arg(short = 'f', long = "values", value_name = "FILE", help_heading = "Chart")]
    value_files: Vec<PathBuf>,
    /// Like --set, for a value that must stay text, such as 1234 or true
    #[arg(long, value_name = "PATH=VALUE", help_heading = "Chart")]
    set_string: Vec<String>,
    /// A label for every object and pod; repeat it for several
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Chart")]
    object_label: Vec<String>,
    /// A label that every pod's node must have; repeat it for several
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Chart")]
    node_selector: Vec<String>,
    /// An object or a kind whose readiness does not count; repeat it for several
    #[arg(long, value_name = "KIND[/NAME]", help_heading = "Chart")]
    no_wait_for: Vec<String>,
    /// Do not check the values against the chart's schemas
    #[arg(long, help_heading = "Chart")]
    skip_schema_validation: bool,
}

impl ChartFlags {
    pub fn are_given(&self) -> bool {
        *self != Self::default()
    }

    pub fn files(&self) -> anyhow::Result<Vec<ValuesFile>> {
        let read = |path: &PathBuf| {
            let bytes =
                read_file(path).with_context(|| format!("cannot read {}", path.display()))?;
            Ok(ValuesFile {
                content: Some(values_file::Content::Data(bytes)),
                path: path.display().to_string(),
            })
        };
        self.value_files.iter().map(read).collect()
    }

    /// `set` has the arguments of `--set`, whose values get the types that Helm would give them.
    pub fn paths(&self, set: &[String]) -> anyhow::Result<Option<Struct>> {
        let typed = |(path, text): (_, serde_json::Value)| {
            (path, values::typed(text.as_str().unwrap_or_default()))
        };
        let mut paths = Values::from_iter(pairs("--set", set)?.into_iter().map(typed));
        paths.extend(pairs("--set-string", &self.set_string)?);
        Ok((!paths.is_empty()).then(|| proto::to_struct(paths)))
    }

    pub fn options(&self) -> anyhow::Result<Option<ChartOptions>> {
        let options = ChartOptions {
            object_labels: labels(&self.object_label)?,
            node_selector: labels(&self.node_selector)?,
            no_wait_for: self.no_wait_for.clone(),
            skip_schema_validation: self.skip_schema_validation,
        };
        Ok(Some(options).filter(|options| *options != ChartOptions::default()))
    }
}
