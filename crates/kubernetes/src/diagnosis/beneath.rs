//! What an object rests on, as far as the object itself says.

use crate::health::Object;
use crate::{Filter, Selector};

/// Objects that another is made of, or waits for.
pub struct Reference {
    /// A spelling of their kind.
    pub kind: String,
    pub namespace: String,
    pub filter: Filter,
}

/// Dependencies come first, as nothing else happens until they are ready.
pub fn references(object: Object) -> Vec<Reference> {
    let home = object.text("/metadata/namespace");
    let named = |group: &str, kind: &str, namespace: &str, name: &str| {
        Some(Reference {
            kind: if group.is_empty() { format!("{kind}.v1.") } else { format!("{kind}.{group}") },
            namespace: if namespace.is_empty() { home } else { namespace }.to_owned(),
            filter: Filter::name(name).ok()?,
        })
    };
    let entry = |group: &str, kind: &str, entry: Object| {
        named(group, kind, entry.text("/namespace"), entry.text("/name"))
    };
    let all = |fields: &'static [&str]| {
        let lone = fields.iter().map(move |field| Object(object.get(field)));
        lone.chain(fields.iter().flat_map(move |field| object.items(field)))
    };

    let mut found = Vec::new();
    if object.is_under("fluxcd.io") {
        let dependencies = object.items("/spec/dependsOn");
        found.extend(dependencies.map(|it| entry(object.group(), object.kind(), it)));
        let sources = all(&["/spec/sourceRef", "/spec/chartRef", "/spec/chart/spec/sourceRef"]);
        found.extend(sources.map(|it| entry("source.toolkit.fluxcd.io", it.kind(), it)));
        found.extend(object.items("/status/inventory/entries").map(|it| {
            match it.text("/id").split('_').collect::<Vec<_>>()[..] {
                [namespace, name, group, kind] => named(group, kind, namespace, name),
                _ => None,
            }
        }));
    }
    if (object.group(), object.kind()) == ("argoproj.io", "Application") {
        let resources = object.items("/status/resources");
        found.extend(resources.map(|it| entry(it.text("/group"), it.kind(), it)));
    }
    let composed =
        all(&["/spec/resourceRef", "/spec/resourceRefs", "/spec/crossplane/resourceRefs"]);
    found.extend(composed.map(|it| entry(it.group(), it.kind(), it)));

    match (object.group(), object.kind()) {
        ("", "Pod") => found.extend(object.items("/spec/volumes").map(|volume| {
            named(
                "",
                "PersistentVolumeClaim",
                home,
                volume.text("/persistentVolumeClaim/claimName"),
            )
        })),
        ("apps" | "batch", _)
        | ("", "Service" | "ReplicationController")
        | ("argoproj.io", "Rollout") => {
            found.push(Selector::of_spec(object.get("/spec/selector")).map(|selector| Reference {
                kind: "Pod.v1.".to_owned(),
                namespace: home.to_owned(),
                filter: Filter::Labels(selector),
            }));
        }
        _ => {}
    }
    // The namespace becomes part of a URL.
    let is_usable = |it: &Reference| it.namespace.is_empty() || Filter::name(&it.namespace).is_ok();
    found.into_iter().flatten().filter(is_usable).collect()
}
