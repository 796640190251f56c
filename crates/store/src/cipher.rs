//! Seals payloads with XChaCha20-Poly1305.
//!
//! A sealed payload is a format byte, an 8-byte key id, a 24-byte nonce and the ciphertext. Its
//! place in the database is authenticated too, so a payload moved to another row does not open.

use chacha20poly1305::aead::{Aead, Generate, KeyInit, Payload};
use chacha20poly1305::{Key, XChaCha20Poly1305, XNonce};
use sha2::{Digest, Sha256};

use super::Error;

const FORMAT: u8 = 1;
const KEY_ID_BYTES: usize = 8;
const NONCE_BYTES: usize = 24;

pub type KeyBytes = [u8; 32];

pub struct Cipher {
    /// The key that encrypts new payloads.
    current: Keyed,
    /// The keys that only decrypt.
    others: Vec<Keyed>,
}

struct Keyed {
    aead: XChaCha20Poly1305,
    /// The format byte and the key id.
    header: Vec<u8>,
}

impl Keyed {
    fn new(key: &KeyBytes) -> Self {
        let id = Sha256::new_with_prefix("charmline key id").chain_update(key).finalize();
        let header = [&[FORMAT], &id[..KEY_ID_BYTES]].concat();
        Self { aead: XChaCha20Poly1305::new(key.into()), header }
    }

    fn id(&self) -> String {
        hex::encode(&self.header[1..])
    }
}

impl Cipher {
    pub fn generate_key() -> KeyBytes {
        Key::generate().into()
    }

    pub fn new(current: &KeyBytes, others: &[KeyBytes]) -> Self {
        Self { current: Keyed::new(current), others: others.iter().map(Keyed::new).collect() }
    }

    pub fn key_id(&self) -> String {
        self.current.id()
    }

    pub fn has_key(&self, id: &str) -> bool {
        self.keys().any(|key| key.id() == id)
    }

    /// The prefix of every payload that is sealed with the current key.
    pub fn header(&self) -> &[u8] {
        &self.current.header
    }

    pub fn seal(&self, place: &str, plain: &[u8]) -> Result<Vec<u8>, Error> {
        let nonce = XNonce::generate();
        let sealed =
            self.current.aead.encrypt(&nonce, Payload { msg: plain, aad: place.as_bytes() });
        let sealed = sealed.map_err(|_| Error::Damaged(place.to_owned()))?;
        Ok([self.header(), &nonce, &sealed].concat())
    }

    pub fn open(&self, place: &str, sealed: &[u8]) -> Result<Vec<u8>, Error> {
        let opened = self.keys().find_map(|Keyed { aead, header }| {
            let body = sealed.strip_prefix(header.as_slice())?;
            let (nonce, msg) = body.split_first_chunk::<NONCE_BYTES>()?;
            aead.decrypt(nonce.into(), Payload { msg, aad: place.as_bytes() }).ok()
        });
        opened.ok_or_else(|| Error::Damaged(place.to_owned()))
    }

    fn keys(&self) -> impl Iterator<Item = &Keyed> {
        std::iter::once(&self.current).chain(&self.others)
    }
}

/// Where each kind of payload lives. These texts are part of the stored format.
pub mod place {
    use std::fmt::Display;

    pub fn request_digest(operation: &str) -> String {
        format!("request digest of {operation}")
    }

    pub fn plan(operation: &str) -> String {
        format!("plan of {operation}")
    }

    pub fn outstanding(operation: &str) -> String {
        format!("outstanding work of {operation}")
    }

    pub fn event(operation: &str, sequence: impl Display) -> String {
        format!("event {sequence} of {operation}")
    }

    pub fn step(operation: &str, name: &str) -> String {
        format!("step {name} of {operation}")
    }

    pub fn record(collection: &str, name: &str) -> String {
        format!("record {name} in {collection}")
    }

    pub fn notice(id: &str) -> String {
        format!("notice {id}")
    }

    pub fn chunk(upload: &str, position: impl Display) -> String {
        format!("chunk {position} of {upload}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_opens_only_with_its_key_in_its_place() {
        let cipher = Cipher::new(&[1; 32], &[]);
        let sealed = cipher.seal("here", b"secret").unwrap();
        assert_eq!(hex::encode(&sealed[1..9]), cipher.key_id());
        assert_eq!(cipher.open("here", &sealed).unwrap(), b"secret");
        assert!(cipher.open("there", &sealed).is_err());
        assert!(Cipher::new(&[2; 32], &[]).open("here", &sealed).is_err());
        assert!(Cipher::new(&[2; 32], &[[1; 32]]).open("here", &sealed).is_ok());
        assert!((0..sealed.len()).all(|end| cipher.open("here", &sealed[..end]).is_err()));
    }
}
