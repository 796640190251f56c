//! Converts a request's source, and the parameters that override it.

use std::collections::BTreeMap;

use formats::archive::Archive;
use formats::bundle::{CharmhubCharm, MAX_UNITS, Parameters};
use formats::location::Location;
use formats::paths;

use super::fields;
use super::fields::{InField, non_empty};
use crate::deployment::{MAX_OVERLAYS, Overlay, Source, SourceKind};
use crate::failure::Failure;
use crate::inventory::artifacts::Content;
use crate::inventory::repositories::{Place, RemoteFile};
use crate::proto;
use crate::proto::{file, overlay, source};

const MAX_PATH_BYTES: usize = 1024;

pub(super) fn source(source: proto::Source) -> Result<Source, Failure> {
    let proto::Source { kind: sent, files: sent_files, overlays, path: sent_path } = source;
    let sent =
        sent.ok_or("set one of bundle_yaml, archive, artifact, charmhub, repository and url");
    if overlays.len() > MAX_OVERLAYS {
        let problem = format!("there can be at most {MAX_OVERLAYS}");
        return Err(Failure::invalid_field("source.overlays", problem));
    }
    let kind = kind(sent.in_field("source")?)?;
    if matches!(kind, SourceKind::Remote(_)) && !sent_path.is_empty() {
        return Err(Failure::invalid_field(
            "source.path",
            "a downloaded bundle is at the top; leave it out",
        ));
    }
    Ok(Source {
        kind,
        path: path(sent_path).in_field("source.path")?,
        overlays: overlays.into_iter().map(overlay).collect::<Result<_, _>>()?,
        files: files("source.files", sent_files)?,
    })
}

pub(super) fn parameters(
    applications: BTreeMap<String, proto::ApplicationParameters>,
) -> Result<BTreeMap<String, Parameters>, Failure> {
    let convert = |(name, proto::ApplicationParameters { config, scale })| {
        if scale.is_some_and(|scale| scale > MAX_UNITS) {
            return Err(format!("the scale of {name:.100} is above the limit of {MAX_UNITS}"));
        }
        let config = proto::from_struct(config.unwrap_or_default())
            .ok_or_else(|| format!("the config of {name:.100} has a NaN or an infinity"))?;
        Ok((name, Parameters { config, scale }))
    };
    applications.into_iter().map(convert).collect::<Result<_, _>>().in_field("parameters")
}

pub(super) fn kind(kind: source::Kind) -> Result<SourceKind, Failure> {
    Ok(SourceKind::Sent(match kind {
        source::Kind::BundleYaml(text) => Content::Inline(text.into()),
        source::Kind::Archive(bytes) if Archive::looks_like_one(&bytes) => Content::Inline(bytes),
        source::Kind::Archive(_) => {
            let problem = "it is neither a zip nor a tar.gz";
            return Err(Failure::invalid_field("source.archive", problem));
        }
        source::Kind::Artifact(sha256) => {
            Content::Artifact(fields::sha256("source.artifact", &sha256)?)
        }
        source::Kind::Charmhub(charm) => return charmhub(charm),
        source::Kind::Chart(_) => {
            return Err(Failure::invalid_field("source.chart", "this needs a bundle or a charm"));
        }
        source::Kind::Repository(proto::RepositoryFile { name, path, sha256 }) => {
            return remote(Place::Repository { name, path }, "source.repository.sha256", sha256);
        }
        source::Kind::Url(proto::RepositoryUrl { url, sha256 }) => {
            let url = Location::parse(&url).in_field("source.url")?;
            return remote(Place::Url(url), "source.url.sha256", sha256);
        }
    }))
}

fn remote(place: Place, field: &'static str, sha256: String) -> Result<SourceKind, Failure> {
    let sha256 = non_empty(sha256).map(|digest| fields::sha256(field, &digest)).transpose()?;
    Ok(SourceKind::Remote(RemoteFile { place, sha256 }))
}

fn charmhub(charm: proto::CharmhubCharm) -> Result<SourceKind, Failure> {
    let proto::CharmhubCharm { name, channel, revision, base } = charm;
    Ok(SourceKind::Charmhub {
        charm: CharmhubCharm::new(&name, non_empty(channel), revision)
            .in_field("source.charmhub")?,
        base: non_empty(base)
            .map(|base| base.parse())
            .transpose()
            .in_field("source.charmhub.base")?,
    })
}

fn overlay(overlay: proto::Overlay) -> Result<Overlay, Failure> {
    let proto::Overlay { content, path: sent_path } = overlay;
    let bytes = match content.ok_or("each needs yaml or data").in_field("source.overlays")? {
        overlay::Content::Yaml(text) => text.into(),
        overlay::Content::Data(bytes) => bytes,
    };
    Ok(Overlay { path: path(sent_path).in_field("source.overlays")?, bytes })
}

pub(super) fn files(
    field: &'static str,
    sent: BTreeMap<String, proto::File>,
) -> Result<BTreeMap<String, Content>, Failure> {
    let mut files = BTreeMap::new();
    for (name, proto::File { content }) in sent {
        let name = path(name).in_field(field)?;
        let content = content.ok_or_else(|| format!("{name} needs data or an artifact"));
        let content = match content.in_field(field)? {
            file::Content::Data(bytes) => Content::Inline(bytes),
            file::Content::Artifact(sha256) => Content::Artifact(fields::sha256(field, &sha256)?),
        };
        if files.insert(paths::clean(&name), content).is_some() {
            let problem = format!("{name} is there twice, in two spellings");
            return Err(Failure::invalid_field(field, problem));
        }
    }
    Ok(files)
}

fn path(path: String) -> Result<String, String> {
    let too_long = || format!("a path can have at most {MAX_PATH_BYTES} bytes");
    Some(path).filter(|path| path.len() <= MAX_PATH_BYTES).ok_or_else(too_long)
}
