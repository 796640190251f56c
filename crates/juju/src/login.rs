//! Logging in on a new connection, and what the controller says of itself in return.

use std::net::Ipv6Addr;

use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Error;
use super::access::{Access, Proof};
use super::connection::{Connection, Request};
use super::cookies::Cookies;
use super::dial::Dialer;
use super::wire::{Facade, or_default};

const ADMIN: Facade = Facade { name: "Admin", versions: &[PLAIN, JAAS] };
const PLAIN: u32 = 3;
const JAAS: u32 = 4;
/// The version of the macaroon protocol.
const BAKERY: u32 = 3;

pub enum Answer {
    Welcome(Connection, Box<Login>),
    /// The model is on another controller, which this dialer reaches.
    Redirect(Box<Dialer>),
}

pub async fn log_in(access: &Access, path: &str, client_version: &str) -> Result<Answer, Error> {
    let began = Instant::now();
    let connection = Connection::open(&access.dialer, path, access.timing).await?;
    let (method, version, params) = match &access.proof {
        Proof::Password(password) => {
            let params = json!({
                "auth-tag": access.user_tag(),
                "credentials": password.expose_secret(),
                "client-version": client_version,
            });
            ("Login", PLAIN, params)
        }
        Proof::ClientCredentials { id, secret } => {
            let params = json!({"client-id": id, "client-secret": secret.expose_secret()});
            ("LoginWithClientCredentials", JAAS, params)
        }
        Proof::Cookies(file) => {
            let cookies = Cookies::read(file).await.map_err(|cause| access.denied(cause))?;
            let params = json!({
                "auth-tag": access.user_tag(),
                "macaroons": cookies.macaroons(),
                "bakery-version": BAKERY,
                "client-version": client_version,
            });
            ("Login", PLAIN, params)
        }
    };
    let explain = |error: Error| match &error {
        Error::Refused { refusal, .. } if refusal.is_model_gone() => Error::ModelGone,
        // Juju sends no code when it cannot open its database, as in a failover.
        Error::Refused { refusal, .. }
            if refusal.is_unexplained() && access.doubts.should_retry(path.to_owned(), began) =>
        {
            Error::Unreachable(error.to_string())
        }
        Error::Refused { refusal, .. } if !refusal.is_transient() => {
            refused(access, &refusal.message)
        }
        // The call that needed this session was never sent, whatever became of the login.
        _ => Error::Unreachable(error.to_string()),
    };
    match connection.call::<Login>(request(access, method, version, &params)).await {
        // A demand for a macaroon looks like success, but offers no facades.
        Ok(login) if login.facades.is_empty() => Err(refused(access, "it wants a new macaroon")),
        Ok(login) => {
            access.doubts.settle(|| path.to_owned());
            access.dialer.learn(endpoints(&login.servers));
            Ok(Answer::Welcome(connection, login.into()))
        }
        Err(Error::Moved(details)) => {
            let mut target = Redirect::deserialize(&*details).unwrap_or_default();
            // Older JAAS gives the details only when asked.
            if target.servers.is_empty() {
                let params = json!({});
                let ask = connection.call(request(access, "RedirectInfo", PLAIN, &params));
                target = ask.await.map_err(explain)?;
            }
            let ca = Some(target.ca_cert.as_str()).filter(|pem| !pem.is_empty());
            Dialer::new(endpoints(&target.servers), ca)
                .map(|dialer| Answer::Redirect(dialer.into()))
                .map_err(|cause| {
                    access.denied(format!("the model has moved to another controller, but {cause}"))
                })
        }
        Err(error) => Err(explain(error)),
    }
}

fn refused(access: &Access, cause: &str) -> Error {
    access.denied(match access.proof {
        Proof::Cookies(_) => format!("{cause}; its cookie lasts a day, so run `juju login` again"),
        Proof::Password(_) | Proof::ClientCredentials { .. } => cause.to_owned(),
    })
}

fn request<'a>(
    access: &Access,
    name: &'static str,
    version: u32,
    params: &'a Value,
) -> Request<'a> {
    let limit = access.timing.call_timeout;
    Request { method: ADMIN.method(name), version, watcher: None, params, limit }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Login {
    pub server_version: String,
    pub controller_tag: String,
    #[serde(deserialize_with = "or_default")]
    pub user_info: UserInfo,
    #[serde(deserialize_with = "or_default")]
    pub facades: Vec<FacadeOffer>,
    #[serde(deserialize_with = "or_default")]
    servers: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct UserInfo {
    pub identity: String,
    pub controller_access: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FacadeOffer {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub versions: Vec<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Redirect {
    #[serde(deserialize_with = "or_default")]
    servers: Vec<Node>,
    ca_cert: String,
}

/// The addresses of one of a controller's machines.
#[derive(Deserialize)]
struct Node(#[serde(deserialize_with = "or_default")] Vec<Server>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    value: String,
    port: u16,
    scope: String,
}

fn endpoints(nodes: &[Node]) -> Vec<String> {
    let endpoint = |Server { value, port, scope }: &Server| match scope.as_str() {
        "local-machine" | "link-local" => None,
        _ if value.parse::<Ipv6Addr>().is_ok() => Some(format!("[{value}]:{port}")),
        _ => Some(format!("{value}:{port}")),
    };
    nodes.iter().flat_map(|node| &node.0).filter_map(endpoint).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn learned_endpoints_skip_local_scopes_and_bracket_ipv6() {
        let login: Login = serde_json::from_value(json!({"facades": null, "servers": [null, [
            {"value": "127.0.0.1", "port": 17070, "scope": "local-machine"},
            {"value": "2001:db8::1", "port": 17070, "scope": "public"},
            {"value": "juju.example", "port": 443, "scope": "local-cloud"},
        ]]}))
        .unwrap();
        assert_eq!(endpoints(&login.servers), ["[2001:db8::1]:17070", "juju.example:443"]);
    }
}
