//! Identities that a mesh's proxy vouches for in a header. The header is ignored unless the
//! connection comes from a trusted peer.

use std::net::IpAddr;

use http::{HeaderMap, HeaderValue};
use ipnet::IpNet;
use serde::Deserialize;

use super::Peer;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mesh {
    header: Header,
    trusted_peers: Vec<TrustedPeer>,
}

#[derive(Clone, Copy, Deserialize)]
enum Header {
    #[serde(rename = "x-forwarded-client-cert")]
    Envoy,
    #[serde(rename = "l5d-client-id")]
    Linkerd,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
enum TrustedPeer {
    Network(IpNet),
    UnixSocket,
}

impl Mesh {
    pub fn trusts_anyone(&self) -> bool {
        !self.trusted_peers.is_empty()
    }

    /// The identities in the mesh's header. Returns `None` unless a trusted peer sent that header.
    pub fn identities(
        &self,
        peer: &Peer,
        headers: &HeaderMap,
    ) -> Option<Result<Vec<String>, String>> {
        let name = match self.header {
            Header::Envoy => "x-forwarded-client-cert",
            Header::Linkerd => "l5d-client-id",
        };
        let values: Vec<&HeaderValue> = headers.get_all(name).iter().collect();
        let last = values
            .last()
            .filter(|_| self.trusted_peers.iter().any(|trusted| trusted.covers(peer)))?;
        let names = str::from_utf8(last.as_bytes()).ok().and_then(|text| match self.header {
            Header::Envoy => forwarded_names(text),
            Header::Linkerd => (values.len() == 1).then(|| vec![text.to_owned()]),
        });
        Some(names.ok_or_else(|| format!("the {name} header is malformed")))
    }
}

impl TrustedPeer {
    fn covers(&self, peer: &Peer) -> bool {
        match (self, peer.address) {
            (Self::Network(network), Some(from)) => network.contains(&from.ip().to_canonical()),
            (Self::UnixSocket, None) => true,
            _ => false,
        }
    }
}

impl TryFrom<String> for TrustedPeer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "unix" {
            return Ok(Self::UnixSocket);
        }
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        let problem = |_| format!("{text:?} is not an IP address, a CIDR block or `unix`");
        network.map(Self::Network).map_err(problem)
    }
}

/// The URIs and then the DNS names of the header's last element. The nearest proxy wrote that
/// element, while the caller could have forged the earlier ones.
fn forwarded_names(header: &str) -> Option<Vec<String>> {
    let fields = split_outside_quotes(split_outside_quotes(header, ',')?.pop()?, ';')?;
    let values = |wanted: &'static str| {
        let pairs = fields.iter().filter_map(|field| field.trim().split_once('='));
        let named = pairs.filter(move |(key, _)| key.eq_ignore_ascii_case(wanted));
        named.map(|(_, value)| value.trim_matches('"'))
    };
    let hosts = values("DNS").filter(|name| !name.contains("://"));
    Some(values("URI").chain(hosts).map(str::to_owned).collect())
}

/// Returns `None` if a quote is left open, since it would swallow what the proxy appended.
fn split_outside_quotes(text: &str, separator: char) -> Option<Vec<&str>> {
    let (mut quoted, mut escaped) = (false, false);
    let parts = text.split(|character| {
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = quoted,
            '"' => quoted = !quoted,
            _ => return character == separator && !quoted,
        }
        false
    });
    let parts = parts.collect();
    (!quoted).then_some(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_nearest_proxy_wrote_counts() {
        let ours = r#"By=spiffe://d/us;Hash=0a;Subject="CN=a\",b;URI=x";DNS=h;URI=spiffe://d/them"#;
        for sent in ["", "URI=spiffe://d/admin,", r"URI=spiffe://d/admin;Hash=\,"] {
            assert_eq!(
                forwarded_names(&format!("{sent}{ours}")).unwrap(),
                ["spiffe://d/them", "h"]
            );
        }
        assert_eq!(forwarded_names(r#"URI=admin;Subject=",Subject="";URI=them"#), None);
        assert_eq!(forwarded_names("URI=admin,By=us;DNS=spiffe://d/admin").unwrap(), [""; 0]);
    }

    #[test]
    fn a_peer_is_trusted_by_its_address() {
        let covers = |trusted: &str, from: &str| {
            let peer = Peer { address: from.parse().ok(), identities: None };
            TrustedPeer::try_from(trusted.to_owned()).unwrap().covers(&peer)
        };
        assert!(covers("127.0.0.6", "[::ffff:127.0.0.6]:1") && covers("10.0.0.0/8", "10.1.2.3:1"));
        assert!(!covers("127.0.0.6", "127.0.0.1:1") && !covers("unix", "127.0.0.1:1"));
        assert!(covers("unix", "") && !covers("0.0.0.0/0", ""));
    }
}
