//! Refuses a request with a field that the server is too old to know, and would ignore.

use tonic::Code;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::proto::GetServerInfoRequest;

/// A message that may hold fields which the first release lacks.
pub trait LaterFields {
    fn gather(&self, found: &mut Vec<&'static str>);

    fn later_fields(&self) -> Vec<&'static str> {
        let mut found = Vec::new();
        self.gather(&mut found);
        found
    }
}

pub fn is_set<T: Default + PartialEq>(field: &T) -> bool {
    *field != T::default()
}

pub async fn check(client: &Client, needed: Vec<&'static str>) -> Result<()> {
    if needed.is_empty() {
        return Ok(());
    }
    let known = match client.server().get_server_info(GetServerInfoRequest {}).await {
        Err(status) if status.code() == Code::Unimplemented => Vec::new(),
        info => info?.into_inner().features,
    };
    match needed.into_iter().find(|name| known.iter().all(|feature| feature != name)) {
        None => Ok(()),
        Some(name) => Err(Error::too_old(name)),
    }
}
