//! The scripts that prepare a host. Each script is idempotent, and quotes every value.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tools::ssh::quote;

/// Juju expects a user `ubuntu` who may use sudo. The key is written as that user, so that no link
/// in their home can lead root astray.
const UBUNTU_USER: &str = r#"
id ubuntu >/dev/null 2>&1 || useradd --create-home --shell /bin/bash ubuntu
echo 'ubuntu ALL=(ALL) NOPASSWD:ALL' | install -m 0440 /dev/stdin /etc/sudoers.d/90-juju-ubuntu
runuser -u ubuntu -- sh -ec '
  umask 077
  mkdir -p ~/.ssh
  grep -qsF -- "$1" ~/.ssh/authorized_keys || printf "\n%s\n" "$1" >>~/.ssh/authorized_keys
' sh "$key"
"#;

/// A systemd service restores the iptables rules, which a reboot would lose.
const PROXY_SERVICE: &str = r#"
printf '%s\n' "$rules" | install -m 0644 /dev/stdin /etc/charmline-api-proxy.sh
install -m 0644 /dev/stdin /etc/systemd/system/charmline-api-proxy.service <<'UNIT'
[Unit]
Description=Reach the Juju controller through its proxy

[Service]
Type=oneshot
ExecStart=/bin/sh -e /etc/charmline-api-proxy.sh

[Install]
WantedBy=multi-user.target
UNIT
sh -e /etc/charmline-api-proxy.sh
systemctl --quiet enable charmline-api-proxy.service
"#;

/// Where a host reaches the controller, when the controller's own addresses are out of its reach.
///
/// Editing the addresses in Juju's script would not do: the agent replaces them with the
/// controller's own as soon as it connects.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ApiProxy {
    address: IpAddr,
    port: Option<u16>,
}

impl FromStr for ApiProxy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.parse::<IpAddr>(), text.parse::<SocketAddr>()) {
            (Ok(address), _) => Ok(Self { address, port: None }),
            (_, Ok(both)) if both.port() > 0 => {
                Ok(Self { address: both.ip(), port: Some(both.port()) })
            }
            _ => Err("write an IP address, or one with a port, as in 192.0.2.7:17070"),
        }
    }
}

impl ApiProxy {
    /// A command for each of the controller's endpoints that a rule can divert to the proxy.
    pub(super) fn rules(self, endpoints: &[String]) -> Vec<String> {
        let program = if self.address.is_ipv4() { "iptables" } else { "ip6tables" };
        let endpoints = endpoints.iter().filter_map(|endpoint| endpoint.parse::<SocketAddr>().ok());
        let rule = |from: SocketAddr| {
            let to = SocketAddr::new(self.address, self.port.unwrap_or(from.port()));
            let rule = format!(
                "OUTPUT -p tcp -d {} --dport {} -j DNAT --to-destination {}",
                quote(&from.ip().to_string()),
                from.port(),
                quote(&to.to_string())
            );
            format!("{program} -t nat -C {rule} 2>/dev/null || {program} -t nat -A {rule}")
        };
        endpoints.filter(|from| from.is_ipv4() == self.address.is_ipv4()).map(rule).collect()
    }
}

pub fn preparation(public_key: &str, proxy_rules: &[String]) -> String {
    let mut script = format!("set -e\nkey={}{UBUNTU_USER}", quote(public_key));
    if !proxy_rules.is_empty() {
        script += &format!("rules={}{PROXY_SERVICE}", quote(&proxy_rules.join("\n")));
    }
    script
}
