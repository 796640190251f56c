//! `charmline topology translate`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use formats::names;

use super::template::TemplateArgs;
use crate::cli::output::{complain, say};
use crate::topologies::{Settings, Translator};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    template: TemplateArgs,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The name that the topology would have
    #[arg(long, default_value = "app", value_name = "ID")]
    app_id: String,
    /// A JSON map from imports' URLs to files beside it
    #[arg(long, value_name = "FILE")]
    import_map: Option<PathBuf>,
    /// A folder with the site's cloud-init, infrastructure and exporter templates
    #[arg(long, value_name = "DIR")]
    site: Option<PathBuf>,
}

pub fn run(Args { template, out, app_id, import_map, site }: Args) -> anyhow::Result<()> {
    // MiCADO's own ids are in upper case, and may have underscores.
    names::check_model(&app_id.to_ascii_lowercase().replace('_', "-")).context("--app-id")?;
    let translator = Translator::new(Settings { import_map, site, ..Settings::default() });
    let translation = translator.map_err(|problem| anyhow!(problem))?.translate(
        &app_id,
        &template.upload()?,
        template.inputs()?,
    );
    translation
        .findings
        .warnings
        .iter()
        .for_each(|warning| complain(format_args!("warning: {warning}")));
    if !translation.findings.errors.is_empty() {
        let errors = translation.findings.errors.iter().map(|error| format!("\n  {error}"));
        bail!("the template cannot be translated:{}", String::from_iter(errors));
    }
    for (name, text) in translation.files {
        let path = out.join(name);
        let written =
            fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        say(path.display())?;
    }
    Ok(())
}
