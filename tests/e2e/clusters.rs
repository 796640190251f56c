//! Registering clusters, against a real API server and the sandbox.

/// A [`Site`], or the end of the test if no control plane is installed.
macro_rules! site {
    () => {
        match crate::clusters::Site::new().await {
            Some(site) => site,
            None => return,
        }
    };
}

mod adding;
mod checking;
mod credentials;
mod removing;
mod services;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::sandbox::raw::{Socket, Target};
use crate::support::kube::{ControlPlane, Kube};
use crate::support::{Rig, merged};

const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
const ACCOUNTS: &str = "/api/v1/namespaces/kube-system/serviceaccounts";
const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";
const PUT_CREDENTIAL: &str = "Cloud.UpdateCredentialsCheckModels";
const BUNDLE: &str = "applications: {db: {charm: ./probe, num_units: 1}}";

/// The shared control plane, under a cluster name that no other test uses.
struct Site {
    kube: Kube,
    name: String,
}

impl Site {
    async fn new() -> Option<Self> {
        let kube = ControlPlane::shared().await?.admin().await;
        Some(Self { kube, name: uuid::Uuid::new_v4().to_string() })
    }

    fn endpoint(&self) -> String {
        self.kube.kubeconfig_json()["clusters"][0]["cluster"]["server"].as_str().unwrap().into()
    }

    /// The administrator's `certificate-authority`, `client-certificate` or `client-key`.
    fn pem(&self, key: &str) -> String {
        let file = self.kube.kubeconfig_json();
        let both = merged(file["clusters"][0]["cluster"].clone(), file["users"][0]["user"].clone());
        let data = BASE64_STANDARD.decode(both[format!("{key}-data")].as_str().unwrap());
        String::from_utf8(data.unwrap()).unwrap()
    }

    fn named(&self) -> Value {
        json!({"name": self.name})
    }

    /// An AddCluster request with the administrator's kubeconfig.
    fn request(&self, changes: Value) -> Value {
        let kubeconfig = self.kube.kubeconfig_json().to_string();
        merged(json!({"name": self.name, "kubeconfig": kubeconfig}), changes)
    }

    /// An AddCluster request for readiness only, with these fields to log in.
    fn request_as(&self, login: Value) -> Value {
        let server = json!({
            "endpoint": self.endpoint(),
            "ca_certificate": self.pem("certificate-authority"),
        });
        json!({"name": self.name, "readiness_only": true, "credentials": merged(server, login)})
    }

    /// Adds the cluster to the rig's controller, and gives its `cloud`.
    async fn add_to(&self, rig: &Rig) -> Value {
        let mut outcome = rig.succeed("AddCluster", self.request(json!({}))).await;
        outcome["add_cluster"]["cluster"]["cloud"].take()
    }

    /// The path and UID of each object that the service has made for this cluster.
    async fn objects(&self) -> Vec<(String, Value)> {
        let mut objects = Vec::new();
        for collection in [ROLES, ACCOUNTS, BINDINGS, SECRETS] {
            let all = self.kube.get(&format!("{collection}?labelSelector=juju-credential")).await;
            for metadata in all["items"].as_array().unwrap().iter().map(|it| &it["metadata"]) {
                if metadata["annotations"]["charmline/cluster"] == self.name.as_str() {
                    let path = format!("{collection}/{}", metadata["name"].as_str().unwrap());
                    objects.push((path, metadata["uid"].clone()));
                }
            }
        }
        objects
    }

    /// The token of a new service account that has been granted nothing.
    async fn powerless_token(&self) -> String {
        let namespace = self.kube.namespace().await;
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default/token");
        let issued = self.kube.request("POST", &path, &json!({"spec": {}})).await.unwrap();
        serde_json::from_str::<Value>(&issued).unwrap()["status"]["token"].as_str().unwrap().into()
    }

    /// Logs in with just what the controller was last given, and lists every Secret.
    async fn assert_juju_has_full_access(&self, rig: &Rig) {
        let cloud = self.cloud(rig).await.unwrap();
        let put = rig.sent(PUT_CREDENTIAL).pop().unwrap();
        let authority = BASE64_STANDARD.encode(cloud["ca-certificates"][0].as_str().unwrap());
        let file = json!({
            "current-context": "juju",
            "contexts": [{"name": "juju", "context": {"cluster": "juju", "user": "juju"}}],
            "clusters": [{"name": "juju", "cluster": {
                "server": cloud["endpoint"], "certificate-authority-data": authority,
            }}],
            "users": [{"name": "juju", "user": {
                "token": put["credentials"][0]["credential"]["attrs"]["Token"],
            }}],
        });
        let file = serde_json::from_value(file).unwrap();
        let config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await;
        let client = kube::Client::try_from(config.unwrap()).unwrap();
        let request = http::Request::get("/api/v1/secrets?limit=1").body(Vec::new()).unwrap();
        client.request_text(request).await.expect("Juju's token should be an administrator's");
    }

    async fn cloud(&self, rig: &Rig) -> Option<Value> {
        let mut all = controller(rig).await.ok("Cloud.Clouds", json!({})).await;
        all["clouds"].get_mut(format!("cloud-{}", self.name)).map(Value::take)
    }

    async fn assert_no_trace(&self, rig: &Rig) {
        assert_eq!((self.objects().await, self.cloud(rig).await), (vec![], None));
        assert_eq!(rig.call("ListClusters", json!({})).await["clusters"], json!([]));
    }

    async fn state(&self, rig: &Rig) -> Value {
        rig.call("GetCluster", self.named()).await["cluster"]["state"].take()
    }
}

/// A connection of the controller's administrator, behind the service's back.
async fn controller(rig: &Rig) -> Socket {
    Target::of(rig.sandbox.juju_data()).log_in("/api").await
}
