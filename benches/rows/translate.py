"""A TOSCA template, as a whole process."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import yaml

from benches.processes import time_command
from benches.report import Line, faster
from benches.run import ROOT, Run, UnavailableError, check, take_turns

# A small one for Terraform, and a larger one for Occopus.
_CASES = ("stressng-gce", "wordpress-ec2")
_PEER = ROOT / "benches" / "peers" / "micado.py"


def translate(run: Run) -> Iterator[Line]:
    reference = os.environ.get("CHARMLINE_REFERENCE_DATA")
    if not reference:
        raise UnavailableError("CHARMLINE_REFERENCE_DATA does not name the TOSCA cases")
    tosca = Path(reference).resolve() / "tosca"
    for name in _CASES:
        case = tosca / "cases" / name
        local = _with_local_imports(run, case / "input" / "adt.yaml", tosca / "types")
        ours, peer = take_turns(
            run.pick(15, quick=2),
            partial(_with_charmline, run, tosca, case),
            partial(_with_micado, run, local),
        )
        yield Line(f"Translate `{name}`", "ms", ours, faster(30), "micado-parser, parsing", peer)


def _with_charmline(run: Run, tosca: Path, case: Path) -> float:
    out = run.folder()
    inputs = json.loads((case / "case.json").read_text())["inputs"]
    elapsed, _ = time_command(
        run,
        run.binary,
        *("topology", "translate", case / "input" / "adt.yaml"),
        f"--out={out}",
        f"--import-map={tosca / 'types' / 'urls.json'}",
        f"--site={tosca / 'fixtures'}",
        *(f"--input={key}={value}" for key, value in inputs.items()),
    )
    missing = _files(case / "expected") - _files(out)
    check(not missing, f"the translation lacks {missing}")
    return elapsed


def _with_micado(run: Run, template: Path) -> float:
    elapsed, output = time_command(run, os.environ["MICADO_PYTHON"], "-I", _PEER, template)
    nodes = yaml.safe_load(template.read_text())["topology_template"]["node_templates"]
    check(int(output) == len(nodes), f"micado-parser found {output} of {len(nodes)} nodes")
    return elapsed


def _files(folder: Path) -> set[Path]:
    """Leaves out empty ones."""
    found = (path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    return {path.relative_to(folder) for path in found}


def _with_local_imports(run: Run, template: Path, types: Path) -> Path:
    """Copies the template and the types, with paths in place of the URLs that they import."""
    folder = run.folder()
    files: dict[str, str] = json.loads((types / "urls.json").read_text())
    copies = {types / file: folder / file for file in files.values()}
    copies[template] = folder / template.name
    for original, copy in copies.items():
        text = original.read_text()
        for url, file in files.items():
            text = text.replace(url, str(folder / file))
        imports = yaml.safe_load(text).get("imports") or []
        local = all(str(it).startswith(str(folder)) for it in imports)
        check(local, f"{original} imports what is not local: {imports}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text)
    return copies[template]
