"""Turns a `kdu_model` and its parameters into a source."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from charmline import to_struct
from charmline.aio import Client
from charmline.osm.errors import BadArgument
from charmline.v1.source_pb2 import ApplicationParameters, Overlay, Source

_REMOTE = ("ch:", "cs:", "repo:", "http://", "https://")
_INCLUDE = re.compile("include-(?:file|base64)://(.+)")
_ARCHIVE_MARKS = (b"PK", b"\x1f\x8b")


def overlay_of(params: Mapping[str, Any] | None, log: logging.Logger) -> str | None:
    """The overlay's text. LCM adds `OSM` to every KDU's parameters."""
    params = params or {}
    if unused := sorted(params.keys() - {"overlay", "OSM"}):
        log.warning("A bundle takes only the parameter `overlay`, not: %s", ", ".join(unused))
    overlay = params.get("overlay")
    if not overlay:
        return None
    return overlay if isinstance(overlay, str) else yaml.safe_dump(overlay)


async def source_of(client: Client, kdu_model: str, overlay: str | None = None) -> Source:
    if not kdu_model:
        raise BadArgument("kdu_model", "name a bundle")
    bundle = local_bundle(kdu_model)
    source = await client.source(bundle or _charmhub_name(kdu_model))
    if bundle:
        root = _package_root(bundle)
        source.path = bundle.relative_to(root).as_posix()
        documents = _documents(bundle.read_bytes()) + _documents(overlay or "")
        for name, file in _named_files(documents, bundle.parent, root).items():
            source.files[name].artifact = await client.upload(file)
    if overlay:
        source.overlays.append(Overlay(yaml=overlay, path=_beside(source.path, "overlay")))
    return source


def parameters_of(overlay: str | None) -> dict[str, ApplicationParameters]:
    """An overlay as parameters, which is the only way to change a bundle without sending it."""
    parameters: dict[str, ApplicationParameters] = {}
    documents = _documents(overlay or "")
    if overlay and not documents:
        raise BadArgument("overlay", "it is not a YAML map")
    for document in documents:
        unusable = document.keys() - {"applications"}
        for name, application in _map(document.get("applications")).items():
            rest = dict(_map(application))
            changes = ApplicationParameters(
                config=to_struct(_map(rest.pop("options", None))),
                scale=rest.pop("scale", rest.pop("num_units", None)),
            )
            parameters.setdefault(name, ApplicationParameters()).MergeFrom(changes)
            unusable |= {f"{name}.{key}" for key in rest} if _map(application) else {name}
        if unusable:
            keys = ", ".join(sorted(map(str, unusable)))
            raise BadArgument("kdu_model", f"it is needed for an overlay that changes {keys}")
    return parameters


def local_bundle(kdu_model: str) -> Path | None:
    """The bundle's file, unless `kdu_model` is remote, an archive or a charm."""
    if kdu_model.startswith(_REMOTE):
        return None
    path = Path(os.path.abspath(kdu_model))
    if path.is_dir():
        return path / "bundle.yaml" if (path / "bundle.yaml").is_file() else None
    with path.open("rb") as file:
        return None if file.read(2) in _ARCHIVE_MARKS else path


def applications_in(bundle: Path) -> dict[str, Any]:
    documents = _documents(bundle.read_bytes())
    if not documents:
        raise BadArgument("kdu_model", f"{bundle} is not a bundle's YAML")
    return _applications(documents[0])


def readme_beside(bundle: Path) -> str | None:
    for file in sorted(bundle.parent.iterdir()):
        if file.stem.upper() == "README" and file.is_file():
            return _within(_package_root(bundle), file).read_text("utf-8", errors="replace")
    return None


def _charmhub_name(kdu_model: str) -> str:
    """The Charm Store is gone, and its revisions mean nothing on Charmhub."""
    if not kdu_model.startswith("cs:"):
        return kdu_model
    name = kdu_model.removeprefix("cs:").removeprefix("bundle/")
    if name.startswith("~") or re.search(r"-\d+$", name):
        problem = f"{kdu_model} names a user or a revision of the retired Charm Store; use ch:NAME"
        raise BadArgument("kdu_model", problem)
    return f"ch:{name}"


def _package_root(bundle: Path) -> Path:
    """In an OSM package, a bundle may name charms beside its `juju-bundles` folder."""
    packages = (folder.parent for folder in bundle.parents if folder.name == "juju-bundles")
    return next(packages, bundle.parent)


def _named_files(documents: list[dict[str, Any]], folder: Path, root: Path) -> dict[str, Path]:
    """By their paths from the root. The server reports any that is missing, with its line."""
    files = {}
    for document in documents:
        for application in _applications(document).values():
            for reference in _references(_map(application)):
                file = Path(os.path.normpath(folder / reference))
                if file.exists():
                    files[_within(root, file).relative_to(root).as_posix()] = file
    return files


def _references(application: dict[str, Any]) -> Iterator[str]:
    charm = application.get("charm")
    if isinstance(charm, str) and charm.startswith((".", "/")):
        yield charm
    resources = _map(application.get("resources")).values()
    yield from (resource for resource in resources if isinstance(resource, str))
    for section in ("options", "annotations"):
        for value in _map(application.get(section)).values():
            if isinstance(value, str) and (include := _INCLUDE.fullmatch(value)):
                yield include[1]


def _within(root: Path, file: Path) -> Path:
    """A package comes from a tenant, and may not have LCM's other files sent to a charm."""
    if not (file.is_relative_to(root) and file.resolve().is_relative_to(root.resolve())):
        raise BadArgument("kdu_model", f"{file} is outside the package {root}; move it there")
    return file


def _beside(path: str, name: str) -> str:
    return Path(path).with_name(name).as_posix() if path else ""


def _documents(text: bytes | str) -> list[dict[str, Any]]:
    """Nothing if it is malformed: the server's account of the fault is the better one."""
    try:
        return [each for each in yaml.safe_load_all(text) if isinstance(each, dict)]
    except yaml.YAMLError:
        return []


def _applications(document: dict[str, Any]) -> dict[str, Any]:
    return _map(document.get("applications") or document.get("services"))


def _map(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
