"""Chooses a new execution environment's application name from LCM's records."""

import re
import secrets

from charmline.osm.lcm import Database, DbDict, Record, deployed
from charmline.osm.names import Namespace, application_name

_LONGEST_CHARM = 40
_LONGEST_PART = 12


def choose_application_name(db: Database, namespace: Namespace, db_dict: DbDict | None) -> str:
    nsr = db.get_one("nsrs", {"_id": namespace.ns}, fail_on_empty=False)
    entries = _own_entry(deployed(nsr, "VCA"), db_dict)
    name = _vnf_name(db, namespace, entries) if namespace.vnf else _ns_name(entries)
    return name or _random_name(namespace)


def _own_entry(entries: list[Record], db_dict: DbDict | None) -> list[Record]:
    """Narrows the search to the entry that progress goes to: a VNF may have several charms."""
    match = re.fullmatch(r"_admin\.deployed\.VCA\.(\d+)\.?", (db_dict or {}).get("path", ""))
    if match and int(match[1]) < len(entries):
        return [entries[int(match[1])]]
    return entries


def _ns_name(entries: list[Record]) -> str | None:
    for entry in entries:
        if entry.get("target_element") == "ns" and entry.get("charm_name"):
            return application_name(entry["charm_name"][:_LONGEST_CHARM], "ns")
    return None


def _vnf_name(db: Database, namespace: Namespace, entries: list[Record]) -> str | None:
    vnf, vnf_count = _split_count(namespace.vnf)
    vdu, vdu_count = _split_count(namespace.vdu)
    vnfr = db.get_one("vnfrs", {"_id": vnf}, fail_on_empty=False)
    if not vnfr:
        return None
    member = vnfr["member-vnf-index-ref"]
    level = [vdu[:_LONGEST_PART], vdu_count, "vdu"] if vdu else ["vnf"]
    for entry in entries:
        serves_vdu = not vdu or vdu in (entry.get("vdu_id"), entry.get("kdu_name"))
        if "charm_name" in entry and entry.get("member-vnf-index") == member and serves_vdu:
            descriptor = entry["ee_descriptor_id"][:_LONGEST_PART]
            return application_name(descriptor, vnf_count, member[:_LONGEST_PART], *level)
    return None


def _random_name(namespace: Namespace) -> str:
    vdu, vdu_count = _split_count(namespace.vdu)
    labelled = {"vnf": namespace.vnf, "vdu": vdu, "cnt": vdu_count}
    parts = [f"{label}-{value[-_LONGEST_PART:]}" for label, value in labelled.items() if value]
    return application_name("app", *parts, secrets.token_hex(3)[:5])


def _split_count(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.+)-(\d+)", text)
    return (match[1], match[2]) if match else (text, "")
