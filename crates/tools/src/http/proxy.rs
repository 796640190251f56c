//! Tunnels for https through the proxy that the server's environment names.

use std::net::IpAddr;

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request};
use http_body_util::Empty;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{Credentials, Fault};

pub struct Proxy {
    address: String,
    authorization: Option<HeaderValue>,
}

impl Proxy {
    pub fn for_host(host: &str) -> Result<Option<Self>, Fault> {
        let exempt = variable("NO_PROXY").is_some_and(|list| is_listed(host, &list));
        let Some(url) = variable("HTTPS_PROXY").filter(|_| !exempt) else { return Ok(None) };
        let problem = "the server's HTTPS_PROXY is not of the form http://HOST:PORT";
        Self::parse(&url).map(Some).ok_or_else(|| Fault::Unusable(problem.to_owned()))
    }

    fn parse(text: &str) -> Option<Self> {
        let scheme = if text.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{text}")).ok().filter(|it| it.scheme() == "http")?;
        let [user, password] = [url.username(), url.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        let login = (!user.is_empty()).then(|| Credentials::Basic { user, password }.header());
        Some(Self {
            address: format!("{}:{}", url.host_str()?, url.port_or_known_default()?),
            authorization: login.transpose().ok()?,
        })
    }

    pub async fn tunnel(self, host: &str, port: u16) -> Result<TokioIo<Upgraded>, Fault> {
        let target =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        self.connect(&target).await.map_err(|cause| {
            Fault::Unreachable(format!("the proxy at {} gave no tunnel: {cause}", self.address))
        })
    }

    async fn connect(
        &self,
        target: &str,
    ) -> Result<TokioIo<Upgraded>, Box<dyn std::error::Error + Send + Sync>> {
        let mut request = Request::connect(target).header(HOST, target);
        if let Some(authorization) = &self.authorization {
            request = request.header(PROXY_AUTHORIZATION, authorization);
        }
        let tcp = TokioIo::new(TcpStream::connect(&self.address).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(tcp).await?;
        let _connection = AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades()));
        let response = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
        if !response.status().is_success() {
            return Err(response.status().to_string().into());
        }
        Ok(TokioIo::new(hyper::upgrade::on(response).await?))
    }
}

fn variable(name: &str) -> Option<String> {
    let read = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    read(&name.to_lowercase()).or_else(|| read(name))
}

/// An entry is `*`, a domain with all that is under it, an address, or a range of addresses.
fn is_listed(host: &str, list: &str) -> bool {
    list.to_lowercase().split(',').map(str::trim).any(|entry| {
        let domain = entry.trim_start_matches(['*', '.']);
        match host.parse::<IpAddr>() {
            _ if entry == "*" => true,
            Ok(address) => {
                entry.parse() == Ok(address)
                    || entry.parse().is_ok_and(|range: IpNet| range.contains(&address))
            }
            Err(_) => !domain.is_empty() && format!(".{host}").ends_with(&format!(".{domain}")),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_covers_domains_by_whole_labels_and_addresses_by_range() {
        let list = "Corp.test, .svc,10.8.0.0/15,192.0.2.1,fd00::/8,";
        for host in ["corp.test", "a.corp.test", "db.svc", "10.9.1.1", "192.0.2.1", "fd12::1"] {
            assert!(is_listed(host, list), "{host}");
        }
        for host in ["mycorp.test", "svc.test", "10.10.0.1", "192.0.2.10", "::1", "other."] {
            assert!(!is_listed(host, list) && is_listed(host, "*"), "{host}");
        }
    }
}
