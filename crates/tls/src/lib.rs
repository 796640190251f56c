//! TLS that takes the certificates that kubectl, curl and grpcurl take.
//!
//! rustls follows the rules for public certificates. Private ones break three of them: a trusted
//! certificate may be the peer's own, it may then be marked as a CA, and a client's may have X.509
//! version 1. Dates, names, purposes and signatures are checked all the same.

mod callers;
mod certificate;
mod identity;
#[cfg(test)]
mod tests;
mod trust;

use std::sync::{Arc, LazyLock};

use rustls::crypto::{CryptoProvider, aws_lc_rs};

pub use self::identity::Identity;
pub use self::trust::Trust;

static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| aws_lc_rs::default_provider().into());
