//! What a request's path names.

/// Objects of one kind, or one of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub group: String,
    pub version: String,
    pub plural: String,
    /// A Namespace counts as being in itself.
    pub namespace: Option<String>,
    pub name: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Route {
    /// The server's version, kinds and schemas.
    Discovery,
    Objects(Address),
}

impl Route {
    /// `None` for anything else, such as a subresource, through which a pod or a node is reached.
    pub fn of(path: &str) -> Option<Self> {
        let parts = Vec::from_iter(path.strip_prefix('/')?.split('/'));
        let is_evasive = |part: &&str| {
            let part = part.to_ascii_lowercase();
            matches!(&*part, "" | "." | "..") || part.contains("%2f") || part.contains("%2e")
        };
        if parts.iter().any(is_evasive) {
            return None;
        }
        let (group, version, rest) = match parts[..] {
            ["version" | "api" | "apis"] | ["api", _] | ["apis", _] | ["apis", _, _] => {
                return Some(Self::Discovery);
            }
            ["openapi", ..] => return Some(Self::Discovery),
            ["api", version, ref rest @ ..] => ("", version, rest),
            ["apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => return None,
        };
        let (namespace, plural, name) = match *rest {
            ["namespaces", name] if group.is_empty() => (Some(name), "namespaces", Some(name)),
            ["namespaces", namespace, plural] => (Some(namespace), plural, None),
            ["namespaces", namespace, plural, name] => (Some(namespace), plural, Some(name)),
            [plural] => (None, plural, None),
            [plural, name] => (None, plural, Some(name)),
            _ => return None,
        };
        let [group, version, plural] = [group, version, plural].map(str::to_owned);
        let [namespace, name] = [namespace, name].map(|part| part.map(str::to_owned));
        Some(Self::Objects(Address { group, version, plural, namespace, name }))
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.plural)?;
        [("/", &self.name), (" in ", &self.namespace)]
            .into_iter()
            .try_for_each(|(joint, part)| part.iter().try_for_each(|it| write!(f, "{joint}{it}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_discovery_and_whole_objects_have_a_route() {
        let named = |path| match Route::of(path) {
            Some(Route::Objects(address)) => address.to_string(),
            other => format!("{other:?}"),
        };
        assert_eq!(named("/openapi/v3/apis/apps/v1"), "Some(Discovery)");
        assert_eq!(named("/api/v1/secrets"), "secrets");
        assert_eq!(named("/api/v1/namespaces/a"), "namespaces/a in a");
        assert_eq!(named("/apis/own.example/v1/namespaces/a"), "namespaces/a");
        assert_eq!(named("/apis/apps/v1/namespaces/a/deployments/b"), "deployments/b in a");
        for path in [
            "/api/v1/namespaces/a/pods/b/proxy",
            "/api/v1/nodes/n/proxy",
            "/api/v1/namespaces/a/../b",
            "/api/v1/namespaces/a%2F..%2Fb/secrets",
            "/openapi/%2e%2e/api/v1/secrets",
            "/api/v1/namespaces//secrets",
            "/logs",
        ] {
            assert_eq!(named(path), "None", "{path}");
        }
    }
}
