//! The proxy for https that the server's environment names.

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::Fault;

pub fn for_destination(destination: &Uri) -> Result<Option<Intercept>, Fault> {
    let Some(proxy) = variable("HTTPS_PROXY") else { return Ok(None) };
    choose(destination, &proxy, &variable("NO_PROXY").unwrap_or_default())
}

fn variable(name: &str) -> Option<String> {
    let read = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    read(&name.to_lowercase()).or_else(|| read(name))
}

fn choose(destination: &Uri, proxy: &str, exempt: &str) -> Result<Option<Intercept>, Fault> {
    // The matcher takes `*` for all names but no address, and does not know `*.domain`.
    let exempt = exempt.to_lowercase().replace("*.", ".").replace('*', "*,0.0.0.0/0,::/0");
    let route =
        |proxy: &str| Matcher::builder().https(proxy).no(&*exempt).build().intercept(destination);
    match route(proxy) {
        Some(proxy) if proxy.uri().scheme_str() == Some("http") => Ok(Some(proxy)),
        // The matcher ignores a proxy URL that it cannot parse. Connect directly only if the
        // destination is exempt.
        None if route("http://proxy.invalid").is_none() => Ok(None),
        _ => {
            let problem = "the server's HTTPS_PROXY is not of the form http://HOST:PORT";
            Err(Fault::Unusable(problem.to_owned()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_direct(host: &str, proxy: &str, exempt: &str) -> Option<bool> {
        let destination = format!("https://{host}/").parse().unwrap();
        choose(&destination, proxy, exempt).ok().map(|proxy| proxy.is_none())
    }

    #[test]
    fn no_proxy_covers_domains_by_whole_labels_and_addresses_by_range() {
        let is_exempt = |host, list| is_direct(host, "proxy.test:3128", list).unwrap();
        let list = "Corp.test, .svc,*.lab,10.8.0.0/15,192.0.2.1,fd00::/8,";
        for host in
            ["corp.test", "a.corp.test", "db.svc", "a.lab", "10.9.1.1", "192.0.2.1", "[fd12::1]"]
        {
            assert!(is_exempt(host, list), "{host}");
        }
        for host in ["mycorp.test", "svc.test", "10.10.0.1", "192.0.2.10", "[::1]"] {
            assert!(!is_exempt(host, list) && is_exempt(host, "*"), "{host}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_refused_unless_the_host_is_exempt() {
        for proxy in ["socks5://proxy.test", "ftp://proxy.test", "http://a b"] {
            assert_eq!(is_direct("corp.test", proxy, ""), None, "{proxy}");
            assert_eq!(is_direct("corp.test", proxy, "corp.test"), Some(true), "{proxy}");
        }
    }
}
