"""What must agree with OSM, and needs no server."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import charmline
from charmline.osm.names import Namespace, model_name
from charmline.osm.naming import choose_application_name

from .stand_ins import NS, VNF

ENTRY = {"member-vnf-index": "1", "charm_name": "vnf", "ee_descriptor_id": "ee"}


@pytest.mark.parametrize(
    ("entry", "suffix", "pattern"),
    [
        ({"target_element": "ns", "charm_name": "x" * 50}, "", "x{40}-ns"),
        (ENTRY, f".{VNF}-2", "ee-z2-z1-vnf"),
        ({**ENTRY, "vdu_id": "mgmt-VM"}, f".{VNF}-0.mgmt-VM-3", "ee-z0-z1-mgmt-vm-z3-vdu"),
        ({**ENTRY, "kdu_name": "ldap"}, f".{VNF}-0.ldap", "ee-z0-z1-ldap-vdu"),
        ({}, f".{VNF}.vm-0", r"app-vnf-0123456789ab-vdu-vm-cnt-z0-z?\w{5}"),
        (None, "", r"app-z?\w{5}"),
    ],
)
def test_application_names(db, entry, suffix, pattern):
    db.add_entry("VCA", entry)
    name = choose_application_name(db, Namespace.parse(f".{NS}{suffix}"), None)
    assert re.fullmatch(pattern, name)


def test_long_model_names_are_cut_and_stay_apart():
    one, two = (model_name("a" * 70 + end) for end in "12")
    assert one != two
    assert len(one) == 63


def test_osms_own_except_clauses_catch_the_adapters_exceptions(tmp_path):
    (tmp_path / "n2vc").mkdir()
    (tmp_path / "n2vc/exceptions.py").write_text(
        "class N2VCException(Exception):\n"
        "    def __str__(self): return 'theirs'\n"
        "class N2VCNotFound(N2VCException): ...\n"
    )
    script = (
        "import n2vc.exceptions, charmline.osm\n"
        "try: raise charmline.osm.N2VCNotFound('gone')\n"
        "except n2vc.exceptions.N2VCNotFound as error: print(error)\n"
    )
    path = f"{tmp_path}{os.pathsep}{Path(charmline.__file__).parents[1]}"
    environment = {**os.environ, "PYTHONPATH": path}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"gone\n"
