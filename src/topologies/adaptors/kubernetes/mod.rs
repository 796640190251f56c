//! Deploys an application's Kubernetes objects.

mod changes;
mod check;
mod differences;
mod remote;
mod report;
mod settings;

use tonic::async_trait;
use tosca::kubernetes::Manifest;
use tosca::{Findings, Input, Part, kubernetes as translation};

use self::remote::Remote;
pub use self::settings::Settings;
use super::{Adaptor, Difference, Effect, Report, Run, Subject};
use crate::caller::Scope;
use crate::failure::{Failure, Reason};

pub struct Kubernetes(pub Settings);

#[async_trait]
impl Adaptor for Kubernetes {
    fn name(&self) -> &'static str {
        "kubernetes"
    }

    fn translate(&self, input: Input<'_>, findings: &mut Findings) -> Option<Part> {
        translation::translate(input, findings)
    }

    fn permit(&self, part: &Part) -> Result<(), Failure> {
        let manifests = manifests([part])?;
        together(manifests.iter().flat_map(|manifest| self.0.objections(manifest)).collect())
    }

    async fn reach(&self, subject: &Subject<'_>, part: &Part) -> Result<Vec<Scope>, Failure> {
        let (remote, mut scopes) = (Remote::open(subject, None).await?, Vec::new());
        for manifest in &manifests([part])? {
            // A kind that is not served yet may turn out to be in no namespace.
            let namespace = remote.locate(manifest).await?.and_then(|it| it.collection.namespace);
            let own = manifest.is("", "Namespace").then(|| manifest.name().to_owned());
            scopes.push(own.or(namespace).map_or(Scope::AnyNamespace, Scope::Namespace));
        }
        Ok(scopes)
    }

    async fn check(&self, subject: &Subject<'_>, part: &Part) -> Result<(), Failure> {
        let (remote, manifests) = (Remote::open(subject, None).await?, manifests([part])?);
        check::all(&remote, &self.0, &manifests).await
    }

    async fn differences(
        &self,
        subject: &Subject<'_>,
        before: &[Part],
        part: Option<&Part>,
    ) -> Result<Vec<Difference>, Failure> {
        let (before, wanted) = (manifests(before)?, manifests(part)?);
        if before.is_empty() {
            return Ok(wanted
                .iter()
                .map(|manifest| differences::difference(Effect::Add, manifest))
                .collect());
        }
        differences::find(&Remote::open(subject, None).await?, &before, &wanted).await
    }

    async fn update(&self, run: &Run<'_>, before: &[Part], part: &Part) -> Result<(), Failure> {
        changes::converge(run, &self.0, &manifests(before)?, &manifests([part])?).await
    }

    async fn undeploy(&self, run: &Run<'_>, before: &[Part]) -> Result<(), Failure> {
        changes::converge(run, &self.0, &manifests(before)?, &[]).await
    }

    async fn query(&self, subject: &Subject<'_>, part: &Part) -> Result<Report, Failure> {
        let (remote, manifests) = (Remote::open(subject, None).await?, manifests([part])?);
        report::read(&remote, &manifests).await
    }
}

/// The parts' manifests in the order of applying, with dependencies first.
fn manifests<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Result<Vec<Manifest>, Failure> {
    let mut all = Vec::new();
    for part in parts {
        all.extend(translation::manifests(part).map_err(|error| {
            Reason::Internal.because(format!("the stored manifests cannot be read: {error}"))
        })?);
    }
    all.sort_by_key(|manifest| match manifest.kind() {
        "Namespace" | "CustomResourceDefinition" => 0,
        _ if is_prerequisite(manifest) => 1,
        "ConfigMap" | "Secret" | "PersistentVolume" | "PersistentVolumeClaim" => 2,
        "RoleBinding" | "ClusterRoleBinding" => 2,
        _ => 3,
    });
    Ok(all)
}

/// Whether the API server may refuse objects that refer to this one until it exists.
fn is_prerequisite(manifest: &Manifest) -> bool {
    ["ServiceAccount", "Role", "ClusterRole", "PriorityClass", "RuntimeClass"]
        .contains(&manifest.kind())
}

/// Combines failures into one, with the first one's reason and the first few messages.
fn together(failures: Vec<Failure>) -> Result<(), Failure> {
    const SHOWN: usize = 10;
    let Some(first) = failures.first() else { return Ok(()) };
    let shown: Vec<&str> =
        failures.iter().take(SHOWN).map(|failure| failure.message.as_str()).collect();
    let failure = first.reason.because(shown.join(". "));
    Err(match failures.len().saturating_sub(SHOWN) {
        0 => failure,
        more => failure.noting(format!("There are {more} more")),
    })
}
