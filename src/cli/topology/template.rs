//! Gathers a template and the files that it names, from this machine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Context;
use bytes::Bytes;
use formats::paths;
use serde_json::{Map, Value};
use tosca::Upload;

use crate::cli::client::{Client, read_file};
use crate::cli::flags::pairs;
use crate::proto::{self, template};

#[derive(clap::Args)]
pub struct TemplateArgs {
    /// A template in YAML, or a CSAR
    #[arg(value_name = "ADT")]
    file: PathBuf,
    /// A value for one of its inputs, converted to the declared type; repeat it for several
    #[arg(long = "input", value_name = "KEY=VALUE")]
    inputs: Vec<String>,
}

impl TemplateArgs {
    pub fn inputs(&self) -> anyhow::Result<Map<String, Value>> {
        pairs("input", &self.inputs)
    }

    pub fn upload(&self) -> anyhow::Result<Upload> {
        let (main, files) = self.gather()?;
        Ok(Upload::new(&self.file.to_string_lossy(), main, files))
    }

    pub async fn send(self, client: &Client) -> anyhow::Result<proto::Template> {
        let (main, files) = self.gather()?;
        Ok(proto::Template {
            content: Some(template::Content::Data(main)),
            files: client
                .send_files(files.into_iter().map(|(path, bytes)| (path, bytes.into())).collect())
                .await?,
            inputs: Some(proto::to_struct(self.inputs()?)),
        })
    }

    /// Reads the template and the files that it names. The template is untrusted, so only paths
    /// within its folder are read. A missing file is left for the parser to report with its line.
    fn gather(&self) -> anyhow::Result<(Bytes, BTreeMap<String, Bytes>)> {
        let main = read_file(&self.file)
            .with_context(|| format!("cannot read {}", self.file.display()))?;
        let mut files = BTreeMap::new();
        loop {
            let missing = Upload::new("", main.clone(), files.clone()).missing().into_iter();
            let inside = missing.filter(|path| paths::within(".", &paths::clean(path)).is_some());
            let before = files.len();
            files.extend(inside.filter_map(|path| {
                Some((path.clone(), read_file(&self.file.with_file_name("").join(path)).ok()?))
            }));
            if files.len() == before {
                return Ok((main, files));
            }
        }
    }
}
