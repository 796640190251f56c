//! Whether two zips hold the same files. Each packer makes other bytes of the same folder.

use std::collections::BTreeMap;

use zip::ZipArchive;

use super::Error;
use crate::blob::{Blob, Reader, sha256_of};

/// All that a zip's directory says of an entry and that matters to a charm.
#[derive(PartialEq)]
struct Summary {
    is_link: bool,
    is_executable: bool,
    size: u64,
    crc32: u32,
}

/// Both must have come from an [`super::Archive`]. Order, times and compression do not count.
pub fn have_same_files(first: &Blob, second: &Blob) -> Result<bool, Error> {
    let (mut first, mut second) =
        (ZipArchive::new(first.reader())?, ZipArchive::new(second.reader())?);
    let entries = summarise(&mut first)?;
    if entries != summarise(&mut second)? {
        return Ok(false);
    }
    for name in entries.keys() {
        if sha256_of(first.by_name(name)?)? != sha256_of(second.by_name(name)?)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn summarise(zip: &mut ZipArchive<Reader>) -> Result<BTreeMap<String, Summary>, Error> {
    let mut entries = BTreeMap::new();
    for index in 0..zip.len() {
        let entry = zip.by_index_raw(index)?;
        let is_link = entry.is_symlink();
        let is_executable = !is_link && entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
        let summary = Summary { is_link, is_executable, size: entry.size(), crc32: entry.crc32() };
        if !entry.is_dir() {
            entries.insert(entry.name()?.into_owned(), summary);
        }
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::Builder;

    fn zip_of(files: &[(&str, bool, &str)]) -> Blob {
        let mut builder = Builder::default();
        for (path, executable, content) in files {
            builder.file(path, *executable, content.as_bytes()).unwrap();
        }
        builder.finish().unwrap()
    }

    #[test]
    fn names_contents_and_the_executable_bit_count_and_order_does_not() {
        // These two words have the same length and the same CRC-32.
        let (word, twin) = ("plumless", "buckeroo");
        let first = zip_of(&[("a", true, word), ("b", false, "")]);
        for (files, is_same) in [
            (&[("b", false, ""), ("a", true, word)][..], true),
            (&[("a", true, twin), ("b", false, "")], false),
            (&[("a", false, word), ("b", false, "")], false),
            (&[("a", true, word)], false),
        ] {
            assert_eq!(have_same_files(&first, &zip_of(files)).unwrap(), is_same, "{files:?}");
        }
    }
}
