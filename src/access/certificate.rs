//! The names in a caller's certificate.

use x509_parser::extensions::GeneralName;

/// The certificate's URIs, then its DNS names, then its common name. TLS has already verified it.
pub fn identities(der: &[u8]) -> Vec<String> {
    let Ok((_, certificate)) = x509_parser::parse_x509_certificate(der) else { return Vec::new() };
    let (mut uris, mut plain) = (Vec::new(), Vec::new());
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    for name in alternatives.iter().flat_map(|extension| &extension.value.general_names) {
        match name {
            GeneralName::URI(uri) => uris.push(*uri),
            GeneralName::DNSName(host) => plain.push(*host),
            _ => {}
        }
    }
    plain.extend(certificate.subject().iter_common_name().filter_map(|name| name.as_str().ok()));
    // Drop names that look like URIs: a CA that guards its URIs may allow any common name.
    plain.retain(|name| !name.contains("://"));
    uris.into_iter().chain(plain).map(str::to_owned).collect()
}
