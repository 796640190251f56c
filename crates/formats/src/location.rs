//! HTTP(S) URLs without the paths that servers interpret differently, such as `..` or an encoded
//! slash. A prefix check therefore shows reliably whether a URL lies under another.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

const MAX_BYTES: usize = 8 << 10;

/// A validated URL. It is shown without its query, which may hold a token. No error here
/// quotes its input.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Location(Url);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not a URL: {0}")]
    Malformed(#[from] url::ParseError),
    #[error("it must begin with http:// or https://")]
    Scheme,
    #[error("it is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("it holds a user or a password; give credentials to the repository instead")]
    UserInfo,
    #[error("its path has `..`, a backslash, a control character or an encoded slash")]
    Evasive,
    #[error("it has a fragment, which no server would see")]
    Fragment,
    #[error("a repository's URL can have no query")]
    Query,
    #[error("it must be the relative path of a file")]
    NotAFile,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let location = Self::checked(Url::parse(text)?)?;
        // Check the original text too, since the parser has resolved `..` and dropped tabs.
        let before_query = text.split('?').next().unwrap_or_default();
        if before_query.split('/').any(is_evasive) {
            return Err(Error::Evasive);
        }
        if location.0.fragment().is_some() {
            return Err(Error::Fragment);
        }
        Ok(location)
    }

    /// Parses a folder's URL, such as a repository's root. The result's path ends with a slash.
    pub fn parse_folder(text: &str) -> Result<Self, Error> {
        let Self(mut url) = Self::parse(text)?;
        if url.query().is_some() {
            return Err(Error::Query);
        }
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self(url))
    }

    fn checked(url: Url) -> Result<Self, Error> {
        if !matches!(url.scheme(), "http" | "https") {
            Err(Error::Scheme)
        } else if url.as_str().len() > MAX_BYTES {
            Err(Error::TooLong)
        } else if !url.username().is_empty() || url.password().is_some() {
            Err(Error::UserInfo)
        } else if url.path().split('/').any(is_evasive) {
            Err(Error::Evasive)
        } else {
            Ok(Self(url))
        }
    }

    /// Where a `Location` header leads from here.
    pub fn redirected(&self, header: &str) -> Result<Self, Error> {
        Self::checked(self.0.join(header)?)
    }

    pub fn with_query<'a>(mut self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.0.query_pairs_mut().extend_pairs(pairs);
        self
    }

    /// Resolves `path` against this folder, or this file's folder. The path is plain text, in which
    /// `?` and `%` are literal. It may contain `..`, so the caller must check the result.
    pub fn file(&self, path: &str) -> Result<Self, Error> {
        let name = path.rsplit('/').next().unwrap_or_default();
        if path.starts_with('/') || matches!(name, "" | "." | "..") {
            return Err(Error::NotAFile);
        }
        let mut url = self.0.clone();
        url.set_query(None);
        let mut segments = url.path_segments_mut().map_err(|()| Error::Scheme)?;
        segments.pop();
        for part in path.split('/') {
            match part {
                "" | "." => &mut segments,
                ".." => segments.pop(),
                _ if is_evasive(part) => return Err(Error::Evasive),
                _ => segments.push(part),
            };
        }
        drop(segments);
        Self::checked(url)
    }

    /// Whether `other` has this scheme, host and port, and a path within this one.
    pub fn contains(&self, other: &Self) -> bool {
        self.0.origin() == other.0.origin() && other.segments().starts_with(&self.segments())
    }

    /// The root URL of this location's host.
    pub fn origin(&self) -> Self {
        let mut url = self.0.clone();
        url.set_path("/");
        url.set_query(None);
        url.set_fragment(None);
        Self(url)
    }

    pub fn depth(&self) -> usize {
        self.segments().len()
    }

    pub fn is_secure(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// The host, with no brackets around an IPv6 address, and the port.
    pub fn address(&self) -> (&str, u16) {
        let host = self.0.host_str().unwrap_or_default().trim_matches(['[', ']']);
        (host, self.0.port_or_known_default().unwrap_or_default())
    }

    /// What a request's `Host` header holds.
    pub fn authority(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    /// The request target: the path and the query. Never show it, as the query may hold a token.
    pub fn target(&self) -> &str {
        &self.0[Position::BeforePath..Position::AfterQuery]
    }

    fn segments(&self) -> Vec<Vec<u8>> {
        let path = self.0.path().trim_end_matches('/');
        path.split('/').skip(1).map(|segment| percent_decode_str(segment).collect()).collect()
    }
}

/// Whether some server would read a path segment as `..` or as several segments. A server behind a
/// proxy decodes twice, and a servlet container ignores what follows a semicolon.
fn is_evasive(segment: &str) -> bool {
    let once = percent_decode_str(segment).decode_utf8_lossy();
    let twice = percent_decode_str(&once).decode_utf8_lossy();
    twice.split(';').next().map(str::trim) == Some("..")
        || twice
            .contains(|character: char| matches!(character, '/' | '\\') || character.is_control())
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0[..Position::AfterPath])
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl TryFrom<String> for Location {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        Self::parse(&text)
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.0.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Location {
        Location::parse(text).unwrap()
    }

    #[test]
    fn a_folder_contains_by_scheme_host_port_and_whole_segments() {
        let folder = Location::parse_folder("https://Repo.test:443/team~a").unwrap();
        assert_eq!(folder.to_string(), "https://repo.test/team~a/");
        for inside in ["https://repo.test/team~a/x.zip", "HTTPS://REPO.test/./team%7Ea/b/c?d=../e"]
        {
            assert!(folder.contains(&at(inside)), "{inside}");
        }
        for outside in [
            "http://repo.test/team~a/x",
            "http://repo.test:443/team~a/x",
            "https://repo.test:8443/team~a/x",
            "https://repo.test.other.test/team~a/x",
            "https://repo.test/team~ab/x",
            "https://repo.test/TEAM~A/x",
            "https://repo.test//team~a/x",
            "https://repo.test/?/team~a/x",
        ] {
            assert!(!folder.contains(&at(outside)), "{outside}");
        }
        assert!(folder.origin().contains(&folder));
    }

    #[test]
    fn what_servers_read_differently_is_refused() {
        for path in ["..", "%2e%2E", ".%2e", "%252e%252e", "..;x", "a%2Fb", "a%5cb", "a\\b", ".\t."]
        {
            let parsed = Location::parse(&format!("https://repo.test/a/{path}/b"));
            assert_eq!(parsed, Err(Error::Evasive), "{path}");
        }
        assert_eq!(Location::parse("https://repo.test@other.test/"), Err(Error::UserInfo));
        assert_eq!(Location::parse("file:///etc/passwd"), Err(Error::Scheme));
        assert_eq!(Location::parse("https://repo.test/a#b"), Err(Error::Fragment));
        assert_eq!(Location::parse_folder("https://repo.test/?a"), Err(Error::Query));

        let file = at("https://repo.test/a/b");
        assert_eq!(file.redirected("//bob:pw@repo.test/"), Err(Error::UserInfo));
        assert_eq!(file.redirected("..%2fc"), Err(Error::Evasive));
        assert_eq!(file.redirected("../c"), Ok(at("https://repo.test/c")));
    }

    #[test]
    fn a_files_path_is_text_and_a_query_is_never_shown() {
        let bundle = at("http://[::1]:8080/a/b/bundle.yaml?token=secret");
        assert_eq!(format!("{bundle:?}"), "http://[::1]:8080/a/b/bundle.yaml");
        assert_eq!((bundle.address(), bundle.authority()), (("::1", 8080), "[::1]:8080"));
        assert_eq!(bundle.file("./x y?#%.zip").unwrap().target(), "/a/b/x%20y%3F%23%25.zip");
        assert_eq!(bundle.file("../c/d").unwrap().target(), "/a/c/d");
        assert_eq!(bundle.origin().file("c/d").unwrap().target(), "/c/d");
        for path in ["", "/etc/passwd", "folder/", "a/.."] {
            assert_eq!(bundle.file(path), Err(Error::NotAFile), "{path}");
        }
    }
}
