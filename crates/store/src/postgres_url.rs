//! Checks a PostgreSQL URL, and makes the driver read its TLS settings as libpq does.

use url::Url;

use super::OpenError;

/// The driver would log any other parameter with its value, which may be a password.
const PARAMETERS: &[&str] = &[
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

/// `variable` reads the environment, whose settings count where the URL has none.
pub fn for_driver(
    given: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<String, OpenError> {
    let url =
        Url::parse(given).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
    let mut url =
        url.ok_or_else(|| OpenError::Url("write postgres://USER:PASSWORD@HOST/DATABASE".into()))?;
    if url.query_pairs().any(|(key, _)| !PARAMETERS.contains(&&*key)) {
        return Err(OpenError::Url(format!("its parameters can be: {}", PARAMETERS.join(", "))));
    }
    let setting = |parameter: &str, name| {
        let last = url.query_pairs().filter(|(key, _)| key == parameter).last();
        last.map(|(_, value)| value.into_owned()).or_else(|| variable(name))
    };
    let mode = setting("sslmode", "PGSSLMODE").unwrap_or_else(|| "prefer".to_owned());
    let has_root = setting("sslrootcert", "PGSSLROOTCERT").is_some_and(|root| !root.is_empty());
    // With these modes the driver would ignore the CA, and accept any certificate.
    if has_root && ["prefer", "require"].iter().any(|lax| mode.eq_ignore_ascii_case(lax)) {
        url.query_pairs_mut().append_pair("sslmode", "verify-ca");
    }
    Ok(url.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ca_is_verified_wherever_it_is_named_unless_tls_is_off() {
        for (query, root, verifies) in [
            ("sslmode=require&sslrootcert=ca", None, true),
            ("sslrootcert=ca", None, true),
            ("sslmode=require", Some("ca"), true),
            ("sslmode=require", None, false),
            ("sslmode=disable&sslrootcert=ca", None, false),
            ("sslmode=verify-full&sslrootcert=ca", None, false),
        ] {
            let variable = |name: &str| root.filter(|_| name == "PGSSLROOTCERT").map(String::from);
            let url = for_driver(&format!("postgres://host/db?{query}"), variable).unwrap();
            assert_eq!(url.ends_with("&sslmode=verify-ca"), verifies, "{url}");
        }
    }
}
