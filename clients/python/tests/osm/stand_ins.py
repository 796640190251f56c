"""In-memory stand-ins for OSM's database and file system."""

import shutil
from collections import defaultdict
from copy import deepcopy
from pathlib import Path

from .live import RUN

NS = f"{RUN}-7d3b-4c52-9a10-000000000042"
VNF = "b2a6f9d4-11ce-4f7e-8b55-0123456789ab"
BUNDLE = """\
bundle: kubernetes
applications:
  core: {charm: ../charms/vnf, scale: 1}
"""


class Database:
    """Follows MongoDB's dotted paths, with list indexes and the positional `$`."""

    def __init__(self):
        self.tables = defaultdict(list)
        self.writes = []

    def get_one(self, table, q_filter, fail_on_empty=True):
        return deepcopy(self._find(table, q_filter, fail_on_empty))

    def set_one(self, table, q_filter, update_dict, fail_on_empty=True):
        record = self._find(table, q_filter, fail_on_empty)
        if record is None:
            return
        self.writes.append(update_dict)
        for path, value in update_dict.items():
            *parents, last = path.split(".")
            node = record
            for key in parents:
                if key == "$":
                    ((query, wanted),) = q_filter.items()
                    node = next(each for each in node if each.get(query.split(".")[-1]) == wanted)
                else:
                    node = node[int(key)] if isinstance(node, list) else node.setdefault(key, {})
            node[last] = value

    def encrypt_decrypt_fields(self, item, action, fields, schema_version, salt):
        for field in item.keys() & fields:
            item[field] = item[field].removeprefix(f"{salt}:")

    def entry(self, kind, index=0):
        return self.tables["nsrs"][0]["_admin"]["deployed"][kind][index]

    def add_entry(self, kind, entry):
        """Adds a `VCA` or `K8s` entry to the network service, and gives its `db_dict`."""
        entries = self.tables["nsrs"][0]["_admin"]["deployed"][kind]
        entries.append(entry)
        path = f"_admin.deployed.{kind}.{len(entries) - 1}"
        return {"collection": "nsrs", "filter": {"_id": NS}, "path": path}

    def written(self, field):
        return [
            value
            for update in self.writes
            for path, value in update.items()
            if path.endswith(f".{field}")
        ]

    def _find(self, table, q_filter, fail_on_empty):
        for record in self.tables[table]:
            if all(wanted in _at(record, path.split(".")) for path, wanted in q_filter.items()):
                return record
        if fail_on_empty:
            raise LookupError(f"{table} has no {q_filter}")
        return None


def _at(node, keys):
    if isinstance(node, list):
        return [value for each in node for value in _at(each, keys)]
    if not keys:
        return [node]
    return _at(node[keys[0]], keys[1:]) if keys[0] in node else []


class FileSystem:
    """Holds one package, laid out as LCM unpacks it."""

    charm = "vnfd/package/charms/vnf"

    def __init__(self, root):
        self.path = f"{root}/"
        shutil.copytree(Path(__file__).parent / "charms/vnf", root / self.charm)

    def bundle(self, text=BUNDLE, name="bundle.yaml"):
        return self.write(f"vnfd/package/juju-bundles/{name}", text)

    def write(self, name, text):
        file = Path(self.path, name)
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
        return str(file)
