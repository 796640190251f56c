//! Logging in to an OCI registry.

use formats::location::Location;
use http::StatusCode;
use http::header::WWW_AUTHENTICATE;
use http_auth::ChallengeRef;
use serde::Deserialize;

use super::{Credentials, Error, Fault, Limits, Origin, exchange};

const MAX_TOKEN_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

/// The registry with the credentials that it wants for `url`: its own, or a token got with them.
///
/// A token service on the registry's host gets the registry's credentials. One elsewhere must be
/// among `sites`, and gets those of its own site.
pub async fn log_in(
    registry: &Origin,
    sites: &[Origin],
    url: &Location,
    limits: Limits,
) -> Result<Origin, Error> {
    let at = |url: &Location, fault| Error { at: url.clone().into(), fault };
    let reply = exchange::get(registry, url, limits.silence).await.map_err(|it| at(url, it))?;
    if reply.response.status() != StatusCode::UNAUTHORIZED {
        return Ok(registry.clone());
    }
    let headers = reply.response.headers().get_all(WWW_AUTHENTICATE).iter();
    let challenges = headers.filter_map(|it| http_auth::parse_challenges(it.to_str().ok()?).ok());
    let service = challenges.flatten().find_map(token_service);
    let service = service.ok_or_else(|| at(url, Fault::Status(StatusCode::UNAUTHORIZED)))?;

    let own_host = Origin { root: registry.root.origin(), ..registry.clone() };
    let site = [&own_host].into_iter().chain(sites).find(|site| site.root.contains(&service));
    let ask = async {
        let reply = exchange::get(site.ok_or(Fault::NotAllowed)?, &service, limits.silence).await?;
        if reply.response.status() != StatusCode::OK {
            return Err(Fault::Status(reply.response.status()));
        }
        let grant = serde_json::from_slice::<Grant>(&reply.body(MAX_TOKEN_BYTES).await?).ok();
        let token = grant.and_then(|grant| grant.token.or(grant.access_token));
        token.ok_or_else(|| Fault::Unusable("its answer has no token".to_owned()))
    };
    let token = tokio::time::timeout(limits.whole, ask).await;
    let token =
        token.unwrap_or(Err(Fault::TooSlow(limits.whole))).map_err(|it| at(&service, it))?;
    Ok(Origin { credentials: Some(Credentials::Bearer { token }), ..registry.clone() })
}

fn token_service(challenge: ChallengeRef<'_>) -> Option<Location> {
    let parameter = |name: &str| {
        let found = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.to_unescaped())
    };
    let realm = parameter("realm").filter(|_| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    let query = ["service", "scope"].map(|name| Some((name, parameter(name)?)));
    let pairs = query.iter().flatten().map(|(name, value)| (*name, value.as_str()));
    Some(Location::parse(&realm).ok()?.with_query(pairs))
}
