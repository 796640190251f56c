//! Checks that what a bundle asks of a local charm fits the charm. Juju checks the same, but only
//! after the model has been created.

use super::charm::{Charm, Platform, Role};
use super::names::Base;
use super::{bundle, listing};

/// Every charm provides this endpoint without declaring it.
const IMPLICIT_ENDPOINT: &str = "juju-info";
pub const DEFAULT_ARCHITECTURE: &str = "amd64";

pub fn check_application(application: &bundle::Application, charm: &Charm) -> Result<(), String> {
    if charm.subordinate && application.units > 0 {
        return Err(
            "its charm is a subordinate, which gets its units from a relation; give it none"
                .to_owned(),
        );
    }
    match &application.base {
        Some(base) if !supports(&charm.platforms, base) => {
            let built_for =
                listing(charm.platforms.iter().map(|platform| platform.base.to_string()));
            Err(format!("its charm was not built for {base} (it was for: {built_for})"))
        }
        _ => Ok(()),
    }
}

/// Checks the names of the stores, endpoints and resources that a bundle gives an application.
pub fn check_provisions(application: &bundle::Application, charm: &Charm) -> Result<(), String> {
    let provisions = &application.provisions;
    if charm.subordinate && !provisions.constraints.is_empty() {
        return Err("its charm is a subordinate, which takes no constraints".to_owned());
    }
    if let Some(name) = provisions.storage.keys().find(|name| !charm.stores.contains(name)) {
        return Err(format!(
            "its charm has no store {name:?} (it has: {})",
            listing(&charm.stores)
        ));
    }
    // Bindings are left to Juju, as a charm may declare extra ones that are no endpoints.
    let offered = provisions.offers.values().flat_map(|offer| &offer.endpoints);
    let mut named = offered.filter(|name| *name != IMPLICIT_ENDPOINT);
    if let Some(name) = named.find(|name| !charm.endpoints.contains_key(*name)) {
        let known = listing(charm.endpoints.keys());
        return Err(format!("its charm has no endpoint {name:?} to offer (it has: {known})"));
    }
    let missing = charm.resources.keys().filter(|name| !application.resources.contains_key(*name));
    match missing.collect::<Vec<_>>() {
        missing if missing.is_empty() => Ok(()),
        missing => {
            Err(format!("a local charm needs all of its `resources`, so add: {}", listing(missing)))
        }
    }
}

/// Checks as much of a relation as the charms at hand allow. A store charm is `None`.
pub fn check_relation(
    ends: &[bundle::Endpoint; 2],
    charms: [Option<&Charm>; 2],
) -> Result<(), String> {
    let [first, second] =
        [0, 1].map(|side| charms[side].map(|charm| candidates(&ends[side], charm)).transpose());
    let (Some(first), Some(second)) = (first?, second?) else { return Ok(()) };

    let pairs = first.iter().flat_map(|a| second.iter().map(move |b| (a, b)));
    let pairs: Vec<_> =
        pairs.filter(|(a, b)| a.interface == b.interface && a.role != b.role).collect();
    let explicit: Vec<String> = pairs
        .iter()
        .filter(|(a, b)| !a.implicit && !b.implicit)
        .map(|(a, b)| {
            format!("[{}:{}, {}:{}]", ends[0].application, a.name, ends[1].application, b.name)
        })
        .collect();
    if pairs.is_empty() {
        Err("neither end provides an interface that the other requires".to_owned())
    } else if explicit.len() > 1 {
        Err(format!("it is ambiguous; write one of: {}", listing(explicit)))
    } else {
        Ok(())
    }
}

struct Candidate<'a> {
    name: &'a str,
    interface: &'a str,
    role: Role,
    implicit: bool,
}

fn candidates<'a>(end: &bundle::Endpoint, charm: &'a Charm) -> Result<Vec<Candidate<'a>>, String> {
    let declared = charm.endpoints.iter().filter(|(_, endpoint)| endpoint.role != Role::Peer);
    let mut all: Vec<Candidate<'a>> = declared
        .map(|(name, endpoint)| Candidate {
            name,
            interface: &endpoint.interface,
            role: endpoint.role,
            implicit: false,
        })
        .collect();
    all.push(Candidate {
        name: IMPLICIT_ENDPOINT,
        interface: IMPLICIT_ENDPOINT,
        role: Role::Provider,
        implicit: true,
    });

    let Some(wanted) = &end.name else { return Ok(all) };
    let known = listing(all.iter().map(|candidate| candidate.name));
    all.retain(|candidate| candidate.name == wanted);
    if all.is_empty() {
        return Err(format!("{} has no endpoint {wanted:?} (it has: {known})", end.application));
    }
    Ok(all)
}

/// Chooses the first of `preferred` that the charm was built for, else the charm's newest LTS base,
/// else its first base.
pub fn choose_base<'a>(
    platforms: &'a [Platform],
    preferred: impl IntoIterator<Item = &'a Base>,
) -> Option<&'a Base> {
    let bases = || platforms.iter().map(|platform| &platform.base);
    let long_term = || bases().filter(|base| base.is_long_term()).max_by_key(|base| &base.channel);
    preferred
        .into_iter()
        .find(|base| supports(platforms, base))
        .or_else(long_term)
        .or_else(|| bases().next())
}

/// Chooses `preferred`, which the machines will have, or else an architecture of the charm.
pub fn choose_architecture<'a>(
    platforms: &'a [Platform],
    base: &Base,
    preferred: Option<&'a str>,
) -> &'a str {
    let for_base = platforms.iter().filter(|platform| platform.base == *base);
    let built_for: Vec<&str> =
        for_base.flat_map(|platform| &platform.architectures).map(String::as_str).collect();
    match (preferred, built_for.first()) {
        (Some(preferred), _) => preferred,
        (None, Some(first)) if !built_for.contains(&DEFAULT_ARCHITECTURE) => first,
        _ => DEFAULT_ARCHITECTURE,
    }
}

/// A charm that names no base is taken to run on any.
fn supports(platforms: &[Platform], base: &Base) -> bool {
    platforms.is_empty() || platforms.iter().any(|platform| platform.base == *base)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::tests::archive_of;

    fn charm(metadata: &str) -> Charm {
        Charm::read(&archive_of(&[("dispatch", ""), ("metadata.yaml", metadata)]).unwrap()).unwrap()
    }

    fn end(application: &str, name: Option<&str>) -> bundle::Endpoint {
        bundle::Endpoint { application: application.into(), name: name.map(Into::into) }
    }

    #[test]
    fn a_relation_needs_exactly_one_matching_pair() {
        let db = charm("name: db\nprovides: {main: sql, admin: sql}");
        let web = charm("name: web\nrequires: {store: sql}");
        let agent =
            charm("name: agent\nrequires: {host: {interface: juju-info, scope: container}}");
        let check =
            |name, other| check_relation(&[end("db", name), end("x", None)], [Some(&db), other]);

        assert!(check(Some("main"), Some(&web)).is_ok());
        assert!(check(None, Some(&agent)).is_ok());
        assert!(check(None, None).is_ok());
        assert!(
            check(None, Some(&web))
                .unwrap_err()
                .contains("[db:admin, x:store], [db:main, x:store]")
        );
        assert!(check(Some("main"), Some(&db)).unwrap_err().contains("neither"));
        assert!(check(Some("mian"), None).unwrap_err().contains("admin, main"));
    }

    #[test]
    fn the_base_is_a_preferred_one_or_the_newest_long_term_one() {
        let base = |version| Base::new("ubuntu", version);
        let platforms = ["25.10", "22.04", "24.04"]
            .map(|v| Platform { base: base(v), architectures: vec!["arm64".into()] });
        assert_eq!(choose_base(&platforms, [&base("20.04"), &base("22.04")]), Some(&base("22.04")));
        assert_eq!(choose_base(&platforms, None), Some(&base("24.04")));
        assert_eq!(choose_base(&platforms[..1], None), Some(&base("25.10")));
        assert_eq!(choose_architecture(&platforms, &base("24.04"), None), "arm64");
    }
}
