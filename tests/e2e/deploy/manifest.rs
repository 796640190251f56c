//! A manifest, and its pod's files under a temporary root.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

pub const MANIFESTS: [&str; 2] = ["sidecar.yaml", "replicated.yaml"];

pub struct Manifest {
    pub path: PathBuf,
    objects: Vec<Value>,
}

impl Manifest {
    pub fn read(name: &str) -> Self {
        Self::edited(name, |text| text)
    }

    pub fn edited(name: &str, edit: impl FnOnce(String) -> String) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(name);
        let text = edit(fs::read_to_string(&path).unwrap());
        let documents = serde_yaml::Deserializer::from_str(&text);
        Self { objects: documents.map(|it| Value::deserialize(it).unwrap()).collect(), path }
    }

    pub fn object(&self, kind: &str) -> &Value {
        self.objects.iter().find(|object| object["kind"] == kind).expect(kind)
    }

    pub fn pod(&self) -> &Value {
        &self.object("Deployment")["spec"]["template"]["spec"]
    }

    pub fn container(&self) -> &Value {
        let mut all = list(&self.pod()["containers"]).chain(list(&self.pod()["initContainers"]));
        all.find(|container| container["name"] == "charmline").unwrap()
    }

    /// Writes under `root` all that the server's container mounts, and nothing else. `content` gives
    /// each file of a Secret or a projection. The ConfigMap's paths are moved under `root`, and its
    /// addresses to loopback.
    pub fn mount(&self, root: &Path, api_server: &str, content: impl Fn(&str) -> String) {
        for mount in list(&self.container()["volumeMounts"]) {
            let folder = under(root, mount["mountPath"].as_str().unwrap());
            fs::create_dir_all(&folder).unwrap();
            let volume = list(&self.pod()["volumes"]).find(|it| it["name"] == mount["name"]);
            let volume = volume.unwrap();

            let projected = list(&volume["projected"]["sources"]).flat_map(|source| {
                list(&source["configMap"]["items"]).chain(source.get("serviceAccountToken"))
            });
            for item in list(&volume["secret"]["items"]).chain(projected) {
                let name = item["path"].as_str().unwrap();
                fs::write(folder.join(name), content(name)).unwrap();
            }
            if volume["configMap"]["name"] == self.object("ConfigMap")["metadata"]["name"] {
                for (name, text) in self.object("ConfigMap")["data"].as_object().unwrap() {
                    let text = text.as_str().unwrap();
                    let text = text
                        .replace(": /", &format!(": {}/", root.display()))
                        .replace("0.0.0.0:", "127.0.0.1:")
                        .replace(":50051", ":0")
                        .replace(":9090", ":0")
                        .replace("https://kubernetes.default.svc", api_server);
                    fs::write(folder.join(name), text).unwrap();
                }
            }
        }
    }
}

pub fn under(root: &Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
