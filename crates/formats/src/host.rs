//! The facts that a host reports about itself. They are parsed as data, and never executed.

use serde::{Deserialize, Serialize};

use super::names::Base;

/// Prints what [`HostFacts::parse`] reads. It changes nothing.
pub const SURVEY_SCRIPT: &str = r#"
set -e
grep -E '^(ID|VERSION_ID)=' /etc/os-release
echo "ARCH=$(uname -m)"
echo "CORES=$(nproc)"
echo "MEMORY=$(grep '^MemTotal:' /proc/meminfo)"
for unit in /etc/systemd/system/jujud-machine-* /lib/systemd/system/jujud-machine-*; do
  if [ -e "$unit" ]; then echo "AGENT=yes"; fi
done
if command -v iptables >/dev/null; then echo "IPTABLES=yes"; fi
"#;

#[derive(Debug, Serialize, Deserialize)]
pub struct HostFacts {
    pub base: Base,
    /// The architecture in Juju's spelling, such as `amd64`.
    pub architecture: String,
    pub memory_mib: u64,
    pub cores: u32,
    pub has_agent: bool,
    pub has_iptables: bool,
}

impl HostFacts {
    /// Parses the survey script's output, skipping unknown lines such as a login greeting.
    pub fn parse(lines: &[String]) -> Result<Self, String> {
        let fact = |key: &str| {
            let value =
                lines.iter().rev().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
            value.unwrap_or_default().trim().trim_matches(['"', '\''])
        };
        // Allow only plain characters, as Juju writes the base into the host's provisioning script.
        let word = |key: &str| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            Some(fact(key))
                .filter(|text| (1..=64).contains(&text.len()) && text.chars().all(is_plain))
                .ok_or_else(|| format!("{key} in its /etc/os-release is missing or malformed"))
        };
        let architecture = match fact("ARCH") {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "ppc64le" => "ppc64el",
            same @ ("riscv64" | "s390x") => same,
            other => {
                return Err(format!("Juju has no agent for its architecture, \"{other:.40}\""));
            }
        };
        let kibibytes =
            fact("MEMORY").split_whitespace().find_map(|token| token.parse::<u64>().ok());
        Ok(Self {
            base: Base::new(word("ID")?, word("VERSION_ID")?),
            architecture: architecture.to_owned(),
            memory_mib: kibibytes.ok_or("it does not say how much memory it has")? / 1024,
            cores: fact("CORES").parse().or(Err("it does not say how many cores it has"))?,
            has_agent: !fact("AGENT").is_empty(),
            has_iptables: !fact("IPTABLES").is_empty(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(last: &str) -> Result<HostFacts, String> {
        let survey = "Welcome!\nID=ubuntu\nVERSION_ID=\"22.04\"\nARCH=aarch64\nCORES=4\n\
                      MEMORY=MemTotal:   4194304 kB";
        HostFacts::parse(&survey.lines().chain([last]).map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn facts_are_put_in_jujus_terms() {
        let facts = parse("AGENT=yes").unwrap();
        assert_eq!(
            (facts.base.to_string(), &*facts.architecture),
            ("ubuntu@22.04".into(), "arm64")
        );
        assert_eq!((facts.memory_mib, facts.cores, facts.has_agent), (4096, 4, true));
    }

    #[test]
    fn odd_facts_are_refused() {
        for odd in ["ID=$(date)", "VERSION_ID=", "ARCH=i686", "CORES=many", "MEMORY="] {
            assert!(parse(odd).is_err(), "{odd}");
        }
    }
}
