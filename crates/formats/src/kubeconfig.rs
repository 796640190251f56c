//! One context of a kubeconfig, as plain values. Nothing here runs a command or opens a file, and
//! no error quotes a credential.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{listing, yaml};

/// An API server's address and credentials, not yet validated. Absent fields are empty.
#[derive(Default)]
pub struct Access {
    pub endpoint: String,
    pub ca_certificates: Vec<String>,
    pub skip_tls_verify: bool,
    pub tls_server_name: String,
    pub token: String,
    pub client_certificate: String,
    pub client_key: String,
    pub username: String,
    pub password: String,
    pub namespace: String,
}

pub struct Context {
    cluster: Cluster,
    user: User,
    namespace: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[serde(expecting = "a map with `clusters`, `contexts` and `users`")]
struct File {
    current_context: Option<String>,
    contexts: Option<Vec<Named<References>>>,
    clusters: Option<Vec<Named<Cluster>>>,
    users: Option<Vec<Named<User>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a map with `name`")]
struct Named<T> {
    name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    entry: Option<T>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "a map with `cluster` and `user`")]
struct References {
    cluster: Option<String>,
    user: Option<String>,
    namespace: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[serde(expecting = "a map with `server`")]
struct Cluster {
    server: Option<String>,
    certificate_authority: Option<String>,
    certificate_authority_data: Option<String>,
    insecure_skip_tls_verify: Option<bool>,
    tls_server_name: Option<String>,
    proxy_url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[serde(expecting = "a map of credentials")]
struct User {
    token: Option<String>,
    #[serde(rename = "tokenFile")]
    token_file: Option<String>,
    client_certificate: Option<String>,
    client_certificate_data: Option<String>,
    client_key: Option<String>,
    client_key_data: Option<String>,
    username: Option<String>,
    password: Option<String>,
    exec: Option<IgnoredAny>,
    auth_provider: Option<IgnoredAny>,
    r#as: Option<String>,
    as_uid: Option<String>,
    as_groups: Option<IgnoredAny>,
    as_user_extra: Option<IgnoredAny>,
}

impl Context {
    /// Takes the context that is `wanted`, or else the current one, or else the only one.
    pub fn select(text: &str, wanted: Option<&str>) -> Result<Self, String> {
        // kubectl reads YAML with a close relative of Juju's parser.
        let file: Option<File> =
            yaml::juju::parse(text).map_err(|error| format!("it is not a kubeconfig: {error}"))?;
        let File { current_context, contexts, clusters, users } = file.unwrap_or_default();
        let name = wanted.map(str::to_owned).or(filled(current_context));
        let name = match (name, contexts.as_deref().unwrap_or_default()) {
            (_, []) => return Err("it has no `contexts`; give a whole kubeconfig".to_owned()),
            (Some(name), _) => name,
            (None, [only]) => only.name.clone(),
            (None, several) => {
                let known = listing(several.iter().map(|context| &context.name));
                return Err(format!("it has no current context; name one of: {known}"));
            }
        };
        let References { cluster, user, namespace } = find("context", contexts, &name)?;
        Ok(Self {
            cluster: find("cluster", clusters, &cluster.unwrap_or_default())?,
            user: filled(user).map_or(Ok(User::default()), |user| find("user", users, &user))?,
            namespace,
        })
    }

    pub fn refuse_proxy(&self) -> Result<(), String> {
        match filled(self.cluster.proxy_url.as_ref()) {
            Some(_) => Err("`proxy-url` is not supported; give an endpoint that the server can \
                            reach directly"
                .to_owned()),
            None => Ok(()),
        }
    }

    /// For a caller's kubeconfig, whose paths must not lead to the server's files.
    pub fn without_files(self) -> Result<Access, String> {
        self.with_files(|_| {
            Err("the server reads no file for a caller; put the content in the kubeconfig, as \
                 `kubectl config view --flatten --minify` does, or use `charmline cluster add`"
                .to_owned())
        })
    }

    /// `read` gives the content of each file that the context names.
    pub fn with_files(
        self,
        read: impl Fn(&str) -> Result<String, String>,
    ) -> Result<Access, String> {
        self.refuse_proxy()?;
        self.user.refuse_plugins_and_impersonation()?;
        let Self { cluster, user, namespace } = self;
        let either = |key: &str, path, inline| match (filled::<String>(path), filled(inline)) {
            (Some(_), Some(_)) => Err(format!("`{key}` and its content are both set; keep one")),
            (Some(path), None) => read(&path).map_err(|problem| format!("`{key}`: {problem}")),
            (None, inline) => Ok(inline.unwrap_or_default()),
        };
        let pem = |key: &str, path, data: Option<String>| {
            either(key, path, data.map(|data| decode(key, &data)).transpose()?)
        };
        let authority = pem(
            "certificate-authority",
            cluster.certificate_authority,
            cluster.certificate_authority_data,
        )?;
        Ok(Access {
            endpoint: cluster.server.unwrap_or_default(),
            ca_certificates: filled(Some(authority)).into_iter().collect(),
            skip_tls_verify: cluster.insecure_skip_tls_verify.unwrap_or_default(),
            tls_server_name: cluster.tls_server_name.unwrap_or_default(),
            token: either("tokenFile", user.token_file, user.token)?,
            client_certificate: pem(
                "client-certificate",
                user.client_certificate,
                user.client_certificate_data,
            )?,
            client_key: pem("client-key", user.client_key, user.client_key_data)?,
            username: user.username.unwrap_or_default(),
            password: user.password.unwrap_or_default(),
            namespace: namespace.unwrap_or_default(),
        })
    }
}

impl User {
    fn refuse_plugins_and_impersonation(&self) -> Result<(), String> {
        let unsupported = [
            ("exec", self.exec.is_some()),
            ("auth-provider", self.auth_provider.is_some()),
            ("as", filled(self.r#as.as_ref()).is_some()),
            ("as-uid", filled(self.as_uid.as_ref()).is_some()),
            ("as-groups", self.as_groups.is_some()),
            ("as-user-extra", self.as_user_extra.is_some()),
        ];
        match unsupported.into_iter().find(|(_, used)| *used) {
            Some((key, _)) => Err(format!(
                "its user has `{key}`, which only the operator's own --kubeconfig may have; give \
                 a service account's `token`, or `client-certificate-data` and `client-key-data`"
            )),
            None => Ok(()),
        }
    }
}

fn find<T: Default>(kind: &str, entries: Option<Vec<Named<T>>>, name: &str) -> Result<T, String> {
    let entries = entries.unwrap_or_default();
    let known = listing(entries.iter().map(|entry| &entry.name));
    let mut named = entries.into_iter().filter(|entry| entry.name == name);
    match (named.next(), named.next()) {
        (Some(only), None) => Ok(only.entry.unwrap_or_default()),
        (Some(_), Some(_)) => Err(format!("it has more than one {kind} {name:?}; keep one")),
        (None, _) => Err(format!("it has no {kind} {name:?} (it has: {known})")),
    }
}

/// Decodes a base64 field. Whitespace is ignored, as long values are often wrapped.
fn decode(key: &str, data: &str) -> Result<String, String> {
    let decoded = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
    decoded.ok().and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
        format!("`{key}-data` is not PEM text in base64; `kubectl config view` needs --raw")
    })
}

fn filled<T: AsRef<str>>(text: Option<T>) -> Option<T> {
    text.filter(|text| !text.as_ref().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(user: &str) -> Result<Access, String> {
        let text = format!(
            "\u{feff}contexts: [{{name: 007, context: {{cluster: c, user: u}}}}]\r\n\
             clusters: [{{name: c, cluster: {{server: 'https://k8s'}}}}]\r\n\
             users: [{{name: u, user: {user}}}]\r\n"
        );
        Context::select(&text, None)?.without_files()
    }

    #[test]
    fn reads_what_editors_and_generators_write() {
        let user = "{username: no, password: 0123, exec: null, client-key: '', \
                    client-key-data: 'YW Jj'}";
        let access = read(user).unwrap();
        assert_eq!([access.username, access.password, access.client_key], ["no", "0123", "abc"]);
    }

    #[test]
    fn errors_quote_no_value() {
        for user in ["s3cret", "[s3cret]", "{token: [s3cret]}", "{token: *s3cret}", "{a: 's3cret"] {
            let problem = read(user).err().unwrap();
            assert!(problem.contains("line") && !problem.contains("s3cret"), "{problem}");
        }
        let problem = Context::select("s3cret", None).err().unwrap();
        assert!(!problem.contains("s3cret"), "{problem}");
    }
}
