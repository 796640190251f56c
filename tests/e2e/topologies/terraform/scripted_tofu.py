#!/usr/bin/env python3
"""Stands in for `tofu`. Its machines exist only in the state file.

A test links to this file from a folder of its own, where `script.json` says how each command ends
and `calls.jsonl` records each call. A file named `locked` there stands for a held lock.
"""

import json
import os
import signal
import sys
import uuid
from pathlib import Path

RIG = Path(sys.argv[0]).parent
COMMAND = sys.argv[1]
STATE = Path("terraform.tfstate")


def read(path, default=None):
    return json.loads(path.read_text()) if path.exists() else default


def say(kind, message, **more):
    print(
        json.dumps({"@level": "info", "@message": message, "type": kind, **more}),
        flush=True,
    )


def fail(summary, detail=""):
    more = {"@level": "error", "diagnostic": {"summary": summary, "detail": detail}}
    say("diagnostic", f"Error: {summary}", **more)
    sys.exit(1)


def instance(key, id):
    return {"index_key": key, "attributes": {"id": id, "private_ip": f"192.0.2.{key}"}}


def make(node, key):
    address, id = f'aws_instance.{node}["{key}"]', f"{node}-{key}"
    resource = {
        "resource_type": "aws_instance",
        "resource_name": node,
        "resource_key": key,
    }
    hook = {"resource": {"addr": address, **resource}, "action": "create"}
    say("apply_start", f"{address}: Creating...", hook=hook)
    say(
        "apply_complete", f"{address}: Creation complete", hook={**hook, "id_value": id}
    )
    return instance(key, id)


def take_in(address, id):
    node, key, _ = address.removeprefix("aws_instance.").replace("[", "").split('"')
    machines = {
        it["name"]: it["instances"] for it in read(STATE, {}).get("resources", [])
    }
    machines.setdefault(node, []).append(instance(key, id))
    write_state(machines)


def write_state(machines):
    state = read(STATE, {"lineage": str(uuid.uuid4()), "serial": 0})
    state["serial"] += 1
    state["resources"] = [
        {
            "mode": "managed",
            "type": "aws_instance",
            "name": node,
            "instances": instances,
        }
        for node, instances in machines.items()
    ]
    state["outputs"] = {
        node: {
            "value": {
                "private_ips": [it["attributes"]["private_ip"] for it in instances]
            }
        }
        for node, instances in machines.items()
    }
    STATE.write_text(json.dumps(state))


with (RIG / "calls.jsonl").open("a") as calls:
    call = {"command": COMMAND, "environment": dict(os.environ), "state": read(STATE)}
    print(json.dumps(call), file=calls)
ending = read(RIG / "script.json", {}).get(COMMAND)
if COMMAND == "init":
    if ending == "fail":
        sys.exit("no provider is available")
    sys.exit()
if COMMAND == "import":
    if ending:
        sys.exit(f"Error: {ending}")
    if not Path("terraform.tfvars.json").exists():
        sys.exit("Error: No value for required variable")
    take_in(*sys.argv[-2:])
    sys.exit()
if (RIG / "locked").exists():
    fail("Error acquiring the state lock")

machines = {}
if COMMAND == "apply":
    counts = read(Path("terraform.tfvars.json"))
    machines = {
        node: [make(node, key) for key in keys] for node, keys in counts.items()
    }
if ending == "hang":
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    say("log", "hanging")
    signal.sigwait([signal.SIGINT])
if COMMAND == "apply" or not ending:
    write_state(machines)
if ending:
    fail("the cloud refused", f"it dislikes {os.environ['AWS_SECRET_ACCESS_KEY']}")
