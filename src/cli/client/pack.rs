//! Opens a file, or packs the folder of a charm or a chart.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use formats::archive::Builder;
use formats::blob::Blob;
use formats::chart::ignore::{self, Ignored};
use formats::{charm, chart, yaml};

use super::ignore::Rules;

/// The limit for what is read into memory. A pipe or a device has no size to ask for.
const MAX_READ_BYTES: u64 = 512 << 20;

pub fn open_or_pack(path: &Path) -> anyhow::Result<Blob> {
    let read = || {
        if !path.is_dir() {
            return open_file(path);
        }
        let (has, mut ignored) = (|name: &str| path.join(name).exists(), Ignored::default());
        if has(chart::METADATA_FILE) && !has("metadata.yaml") {
            if has(ignore::FILE) {
                let rules = Ignored::parse(&yaml::decode(&read_file(&path.join(ignore::FILE))?)?);
                ignored = rules.map_err(|problem| anyhow!("{}: {problem}", ignore::FILE))?;
            }
        } else {
            charm::require_built(has)?;
            ensure!(
                has("metadata.yaml"),
                "it has neither bundle.yaml nor metadata.yaml, and no Chart.yaml; if it is a charm's \
                 source, run `charmcraft pack` and give the .charm file"
            );
        }
        let mut builder = Builder::default();
        pack(&mut builder, path, "", &Rules::outside_charms(), &ignored)?;
        Ok(builder.finish()?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn open_file(path: &Path) -> anyhow::Result<Blob> {
    Ok(if path.is_file() { Blob::new(fs::File::open(path)?)? } else { read_file(path)?.into() })
}

pub fn read_file(path: &Path) -> anyhow::Result<Bytes> {
    let mut content = Vec::new();
    fs::File::open(path)?.take(MAX_READ_BYTES + 1).read_to_end(&mut content)?;
    let limit = MAX_READ_BYTES >> 20;
    ensure!(content.len() as u64 <= MAX_READ_BYTES, "it is larger than the limit of {limit} MiB");
    Ok(content.into())
}

/// Packs entries in name order, so that an unchanged folder gives the same artifact.
fn pack(
    builder: &mut Builder,
    folder: &Path,
    prefix: &str,
    rules: &Rules,
    ignored: &Ignored,
) -> anyhow::Result<()> {
    let own = rules.of_charm(folder, prefix)?;
    let rules = own.as_ref().unwrap_or(rules);
    let mut entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (path, name) = (entry.path(), entry.file_name());
        let name = name
            .to_str()
            .with_context(|| format!("the name of {} is not UTF-8", path.display()))?;
        let (inner, metadata) = (format!("{prefix}{name}"), entry.metadata()?);
        if rules.leave_out(&inner, metadata.is_dir())
            || ignored.leaves_out(&inner, metadata.is_dir())
        {
            continue;
        } else if metadata.is_dir() {
            pack(builder, &path, &format!("{inner}/"), rules, ignored)?;
        } else if metadata.is_symlink() {
            builder.link(&inner, &fs::read_link(&path)?.to_string_lossy())?;
        } else if metadata.is_file() {
            let file = fs::File::open(&path).with_context(|| format!("cannot open {inner}"))?;
            builder.file(&inner, metadata.permissions().mode() & 0o100 != 0, file)?;
        } else {
            bail!("{inner} is not a file, a folder or a symbolic link");
        }
    }
    Ok(())
}
