//! From a template to each adaptor's part.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use formats::yaml;
use serde_json::{Map, Value};
use tosca::{Findings, Input, Output, Part, Upload};

use super::adaptors::Adaptor;
use super::imports::ImportFetcher;
use super::{Settings, adaptors};
use crate::failure::{Failure, Reason};

const MAX_SITE_FILE_BYTES: u64 = 1 << 20;

pub struct Translator {
    pub(super) adaptors: Vec<Box<dyn Adaptor>>,
    library: ImportFetcher,
    site: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Translation {
    /// The generated files that callers may read, by path.
    pub files: BTreeMap<String, String>,
    pub findings: Findings,
    /// The parts by adaptor name, for the adaptors that have something to deploy.
    pub(super) parts: BTreeMap<String, Part>,
    pub(super) outputs: BTreeMap<String, Output>,
    pub(super) secrets: Vec<Value>,
}

impl Translator {
    /// Reads the operator's files. This blocks.
    pub fn new(settings: Settings) -> Result<Self, String> {
        let Settings { import_map, import_prefixes, site, adaptors } = settings;
        let site = site.map(|folder| {
            read_site(&folder).map_err(|error| format!("cannot read {}: {error}", folder.display()))
        });
        Ok(Self {
            adaptors: adaptors::all(adaptors),
            library: ImportFetcher::new(import_map.as_deref(), &import_prefixes)?,
            site: site.transpose()?.unwrap_or_default(),
        })
    }

    /// This blocks. Every adaptor translates, so that all findings are reported together.
    pub fn translate(
        &self,
        application: &str,
        upload: &Upload,
        inputs: Map<String, Value>,
    ) -> Translation {
        let mut translation = Translation::default();
        let Some(template) =
            tosca::parse(upload, inputs, &mut &self.library, &mut translation.findings)
        else {
            return translation;
        };
        let input = Input { application, template: &template, upload, site: &self.site };
        for adaptor in &self.adaptors {
            let Some(part) = adaptor.translate(input, &mut translation.findings) else { continue };
            translation.files.extend(part.files.clone());
            if adaptor.is_needed(&part) {
                translation.parts.insert(adaptor.name().to_owned(), part);
            }
        }
        Translation { outputs: template.outputs, secrets: template.secrets, ..translation }
    }

    /// Pairs each entry of `parts` with its adaptor, in the order of deployment.
    pub(super) fn pair<'a, T>(
        &'a self,
        parts: &'a BTreeMap<String, T>,
    ) -> Vec<(&'a dyn Adaptor, &'a T)> {
        self.adaptors
            .iter()
            .filter_map(|adaptor| Some((&**adaptor, parts.get(adaptor.name())?)))
            .collect()
    }
}

impl Translation {
    pub(super) fn if_valid(self) -> Result<Self, Failure> {
        if self.findings.errors.is_empty() {
            return Ok(self);
        }
        let errors: Vec<String> = self.findings.errors.iter().map(ToString::to_string).collect();
        Err(Reason::InvalidTemplate.because(errors.join("; ")).in_field("template"))
    }
}

/// Reads the text files directly in the site folder, by name.
fn read_site(folder: &Path) -> std::io::Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let metadata = fs::metadata(entry.path())?;
        if metadata.is_file()
            && metadata.len() <= MAX_SITE_FILE_BYTES
            && let Ok(text) = yaml::decode(&fs::read(entry.path())?)
        {
            files.insert(entry.file_name().to_string_lossy().into_owned(), text.into_owned());
        }
    }
    Ok(files)
}
