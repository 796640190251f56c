"""Looks at a model through unmodified python-libjuju, then deploys a charm and runs an action.

Usage: JUJU_DATA=DIR libjuju_driver.py MODEL [CHARM_DIR ACTION]

Prints one JSON object. `seen` is the model as it was before the charm was deployed:

    {"seen": {"applications": {NAME: {"config": {KEY: VALUE},
                                      "units": {NAME: {"workload-status": WORD}}}},
              "relations": [["app:endpoint", "app:endpoint"]],
              "machines": {ID: {"base": TEXT, "status": WORD}},
              "offers": {URL: {"application": NAME, "endpoints": [NAME]}}},
     "action": {"status": WORD, "results": {...}}}
"""

import asyncio
import json
import sys
from pathlib import Path

from juju.model import Model

PATIENCE_SECONDS = 120


async def describe_application(application):
    options = await application.get_config()
    return {
        "config": {key: it["value"] for key, it in options.items() if "value" in it},
        "units": {
            unit.name: {"workload-status": unit.workload_status}
            for unit in application.units
        },
    }


async def describe(model):
    return {
        "applications": {
            name: await describe_application(application)
            for name, application in model.applications.items()
        },
        "relations": sorted(
            sorted(f"{end.application_name}:{end.name}" for end in relation.endpoints)
            for relation in model.relations
        ),
        "machines": {
            id: {"base": machine.safe_data["base"], "status": machine.agent_status}
            for id, machine in model.machines.items()
        },
        "offers": {
            offer.offer_url: {
                "application": offer.application_name,
                "endpoints": [endpoint.name for endpoint in offer.endpoints],
            }
            for offer in (await model.list_offers()).results
        },
    }


async def deploy_and_run(model, charm, action_name):
    application = await model.deploy(charm)
    await model.wait_for_idle(
        [application.name], status="active", idle_period=0, check_freq=0.1
    )
    action = await application.units[0].run_action(action_name)
    await action.wait()
    return {"status": action.status, "results": action.results}


async def main(model_name, charm_dir=None, action_name=None):
    model = Model()
    await model.connect(model_name)
    try:
        seen = await describe(model)
        action = charm_dir and await deploy_and_run(
            model, Path(charm_dir).resolve(), action_name
        )
    finally:
        await model.disconnect()
    print(json.dumps({"seen": seen, "action": action}))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 4):
        sys.exit(__doc__)
    asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), PATIENCE_SECONDS))
