//! The Git commit, digest or chart version that Flux or Argo CD has applied.

use super::Verdict::{Degraded, Failed, Progressing};
use super::{Health, Object};

/// Git's shortest usual abbreviation of a commit.
const SHORTEST_DIGEST: usize = 7;

/// Why the object has not applied `wanted`, or `None` if it has.
pub fn unmet(object: Object, wanted: &str, overall: &Health) -> Option<Health> {
    let Some(applied) = applied(object) else {
        let message = "only Flux's sources, Kustomizations and HelmReleases, and Argo's Applications, have a revision";
        return Some(Failed.because("NoRevision", message));
    };
    if applied.iter().any(|revision| names(revision, wanted)) {
        return None;
    }
    let has = applied.first().map_or("no revision".to_owned(), |revision| (*revision).to_owned());
    let message = format!("it has applied {has}, and not yet {wanted}");
    let attempted = ["lastAttemptedRevision", "lastAttemptedRevisionDigest"]
        .map(|field| object.text(&format!("/status/{field}")));
    let is_about_another =
        !attempted[0].is_empty() && !attempted.iter().any(|it| names(it, wanted));
    Some(match overall.verdict {
        // An earlier revision's failure says nothing of the one that is to mend it.
        Degraded | Failed if !is_about_another => {
            Health { message: format!("{message}: {}", overall.message), ..overall.clone() }
        }
        _ => Progressing.because("RevisionPending", message),
    })
}

fn applied(object: Object<'_>) -> Option<Vec<&str>> {
    let fields: &[&str] = match (object.group(), object.kind()) {
        ("source.toolkit.fluxcd.io", _) => &[
            "/status/artifact/revision",
            "/status/artifact/metadata/org.opencontainers.image.revision",
        ],
        ("kustomize.toolkit.fluxcd.io", _) => {
            &["/status/lastAppliedRevision", "/status/lastAppliedOriginRevision"]
        }
        ("helm.toolkit.fluxcd.io", _) if object.text("/status/history/0/status") == "deployed" => {
            &["/status/history/0/chartVersion", "/status/history/0/ociDigest"]
        }
        ("helm.toolkit.fluxcd.io", _) => &["/status/lastAppliedRevision"],
        // Until it is synced, these name the revision that it was compared with.
        ("argoproj.io", "Application") if object.text("/status/sync/status") != "Synced" => {
            return Some(Vec::new());
        }
        ("argoproj.io", "Application") => &["/status/sync/revision"],
        _ => return None,
    };
    let several = object.items("/status/sync/revisions").map(|revision| revision.text(""));
    let all = fields.iter().map(|field| object.text(field)).chain(several);
    Some(all.filter(|revision| !revision.is_empty()).collect())
}

/// Revisions are written as in `v1@sha1:0a1b2c3...`, `sha256:0a1b...` or `1.2.3+0a1b2c3`.
fn names(revision: &str, wanted: &str) -> bool {
    let digest =
        |text: &'_ str| text.rsplit([':', '/']).next().unwrap_or_default().to_ascii_lowercase();
    let abbreviated = digest(wanted);
    let is_digest = abbreviated.len() >= SHORTEST_DIGEST
        && abbreviated.bytes().all(|byte| byte.is_ascii_hexdigit());
    revision == wanted
        || revision.split(['@', '+']).next() == Some(wanted)
        || is_digest && digest(revision).starts_with(&abbreviated)
}
