//! Helm's records of releases, which it keeps in Secrets.

use std::collections::BTreeMap;

use formats::chart::release::{Release, Unreadable};
use http::StatusCode;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, ResourceExt};
use prost::Message;

use super::{Cluster, Error, with_timeout};

const RECORD_KEY: &str = "release";
const PAGE_SIZE: u32 = 500;
const PROTOBUF_MARK: &[u8] = b"k8s\0";

/// The records of one release.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// The fields of Kubernetes' protobuf envelope, and of a Secret, that lead to its data.
#[derive(Message)]
struct Envelope {
    #[prost(message, optional, tag = "2")]
    secret: Option<SecretData>,
}

#[derive(Message)]
struct SecretData {
    #[prost(btree_map = "string, bytes", tag = "2")]
    data: BTreeMap<String, Vec<u8>>,
}

impl Cluster {
    /// The numbers of each release's revisions, by its namespace and name. This reads no record.
    pub async fn revision_numbers(
        &self,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<BTreeMap<(String, String), Vec<u32>>, Error> {
        let client = self.client.clone();
        let secrets: Api<Secret> = match namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        };
        let selector =
            format!("owner=helm{}", name.map(|it| format!(",name={it}")).unwrap_or_default());
        let mut params = ListParams::default().labels(&selector).limit(PAGE_SIZE);
        let mut found: BTreeMap<_, Vec<u32>> = BTreeMap::new();
        loop {
            let page = with_timeout(secrets.list_metadata(&params)).await?;
            for secret in &page.items {
                let label = |key| secret.labels().get(key).cloned().unwrap_or_default();
                let (name, number) = (label("name"), label("version").parse().unwrap_or(0));
                if secret.name_any() == secret_name(&name, number) {
                    let namespace = secret.namespace().unwrap_or_default();
                    found.entry((namespace, name)).or_default().push(number);
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                found.values_mut().for_each(|numbers| numbers.sort_unstable());
                return Ok(found);
            }
        }
    }
}

impl Records<'_> {
    /// Oldest first.
    pub async fn numbers(self) -> Result<Vec<u32>, Error> {
        let found = self.cluster.revision_numbers(Some(self.namespace), Some(self.name)).await?;
        Ok(found.into_values().flatten().collect())
    }

    pub async fn read(self, number: u32) -> Result<Option<Release>, Error> {
        let Some(secret) = self.secret(number).await? else { return Ok(None) };
        let name = secret.name_any();
        off_thread(&name, move || Release::decode(record_in(&secret))).await.map(Some)
    }

    /// Marks a revision as failed, unless another has taken its number. Helm reads the status in
    /// the record, and selects by the one in the label.
    pub async fn mark_failed(self, release: &Release, description: &str) -> Result<(), Error> {
        let Some(mut secret) = self.secret(release.number).await? else { return Ok(()) };
        let (begun, description) = (release.info.last_deployed.clone(), description.to_owned());
        let name = secret.name_any();
        let rewrite = move || {
            if Release::decode(record_in(&secret))?.info.last_deployed != begun {
                return Ok(None);
            }
            let record = ByteString(Release::failed(record_in(&secret), &description)?);
            secret.data.get_or_insert_default().insert(RECORD_KEY.to_owned(), record);
            secret.labels_mut().insert("status".to_owned(), Release::FAILED.to_owned());
            Ok(Some(secret))
        };
        if let Some(secret) = off_thread(&name, rewrite).await? {
            with_timeout(self.api().replace(&name, &PostParams::default(), &secret)).await?;
        }
        Ok(())
    }

    pub async fn delete(self, number: u32) -> Result<(), Error> {
        let name = secret_name(self.name, number);
        match with_timeout(self.api().delete(&name, &DeleteParams::default())).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(()),
            deleted => deleted.map(drop),
        }
    }

    async fn secret(self, number: u32) -> Result<Option<Secret>, Error> {
        with_timeout(self.api().get_opt(&secret_name(self.name, number))).await
    }

    fn api(self) -> Api<Secret> {
        Api::namespaced(self.cluster.client.clone(), self.namespace)
    }
}

/// The revision in the body of Helm's request to store one. Helm writes Secrets as protobuf.
pub async fn proposed(body: bytes::Bytes) -> Result<Release, Error> {
    off_thread("for the new revision", move || {
        let envelope = Envelope::decode(body.strip_prefix(PROTOBUF_MARK).ok_or(Unreadable)?);
        let record = envelope.ok().and_then(|it| it.secret?.data.remove(RECORD_KEY));
        Release::decode(&record.ok_or(Unreadable)?)
    })
    .await
}

fn secret_name(release: &str, number: u32) -> String {
    format!("sh.helm.release.v1.{release}.v{number}")
}

fn record_in(secret: &Secret) -> &[u8] {
    secret.data.as_ref().and_then(|data| data.get(RECORD_KEY)).map_or(&[], |record| &record.0)
}

async fn off_thread<T: Send + 'static>(
    secret: &str,
    work: impl FnOnce() -> Result<T, Unreadable> + Send + 'static,
) -> Result<T, Error> {
    let ended = tokio::task::spawn_blocking(work).await.unwrap_or(Err(Unreadable));
    ended.map_err(|error| Error::Unusable(format!("cannot read the Secret {secret}: {error}")))
}
