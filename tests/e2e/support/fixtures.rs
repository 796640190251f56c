//! Charms, archives, and a way to hold a charm's script until the test lets it go on.

use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use zip::write::SimpleFileOptions;

use super::sandbox::Sandbox;

pub fn charm_folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/charms").join(name)
}

/// A zip of executable files, in base64 as protobuf JSON wants it.
pub fn zip_of(files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> String {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(name.as_ref(), SimpleFileOptions::default().unix_permissions(0o755))
            .unwrap();
        zip.write_all(content.as_ref()).unwrap();
    }
    BASE64_STANDARD.encode(zip.finish().unwrap().into_inner())
}

pub fn zip_of_folder(root: &Path) -> String {
    zip_of(&files_in(root))
}

/// A zip of a test charm, with these files added or replaced.
pub fn edited_charm(name: &str, changes: &[(&str, &str)]) -> String {
    let mut files = files_in(&charm_folder(name));
    files.retain(|(path, _)| changes.iter().all(|(changed, _)| changed != path));
    files.extend(changes.iter().map(|(path, text)| ((*path).to_owned(), text.as_bytes().to_vec())));
    zip_of(&files)
}

fn files_in(root: &Path) -> Vec<(String, Vec<u8>)> {
    let (mut files, mut unvisited) = (Vec::new(), vec![root.to_owned()]);
    while let Some(path) = unvisited.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => unvisited.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => files.push((
                path.strip_prefix(root).unwrap().display().to_string(),
                fs::read(&path).unwrap(),
            )),
        }
    }
    files.sort();
    files
}

/// A bundle as a source, with each test charm that it names as `./NAME`.
pub fn probe_bundle(bundle: &str) -> Value {
    let named =
        ["probe", "sidekick"].into_iter().filter(|name| bundle.contains(&format!("./{name}")));
    let files = named
        .map(|name| (format!("./{name}"), json!({"data": zip_of_folder(&charm_folder(name))})));
    json!({"bundle_yaml": bundle, "files": files.collect::<serde_json::Map<_, _>>()})
}

/// A copy of a sandbox's client store, after `edit` has changed its controller and its account.
pub fn edited_store(sandbox: &Sandbox, edit: impl FnOnce(&mut Value, &mut Value)) -> TempDir {
    const FILES: [&str; 2] = ["controllers.yaml", "accounts.yaml"];
    let read =
        |name| serde_yaml::from_slice::<Value>(&fs::read(sandbox.juju_data().join(name)).unwrap());
    let [mut controllers, mut accounts] = FILES.map(|name| read(name).unwrap());
    edit(&mut controllers["controllers"]["sandbox"], &mut accounts["controllers"]["sandbox"]);
    let folder = TempDir::new().unwrap();
    for (name, content) in FILES.into_iter().zip([controllers, accounts]) {
        fs::write(folder.path().join(name), serde_yaml::to_string(&content).unwrap()).unwrap();
    }
    folder
}

pub struct Gate(TempDir);

impl Gate {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Shell commands that count an arrival, and then wait for [`Self::open`].
    pub fn pass(&self) -> String {
        let folder = self.0.path().display();
        format!("echo >>{folder}/arrivals; until [ -e {folder}/open ]; do sleep 0.05; done")
    }

    pub fn open(&self) {
        fs::write(self.0.path().join("open"), "").unwrap();
    }

    /// How many times the script has run, by the charm's own count.
    pub fn arrivals(&self) -> usize {
        fs::read(self.0.path().join("arrivals")).map_or(0, |lines| lines.len())
    }
}
