"""`readiness_loop`, on a real API server. The tests write what Flux, Argo and Crossplane would."""

import asyncio
from functools import partial

import pytest

from charmline.osm import readiness_loop

COMPLETED = True, "COMPLETED"
FLUX = "kustomize.toolkit.fluxcd.io"
LONG = 600


@pytest.fixture
def server_flags(kubectl, tmp_path):
    return ["--kubeconfig", kubectl.config_file, "--state-dir", tmp_path / "state"]


def condition(kind):
    return {"jsonpath_filter": f"status.conditions[?(@.type=='{kind}')].status", "value": "True"}


async def test_a_kustomization_must_be_ready_for_its_present_spec_and_revision(client, kubectl):
    kubectl.define(FLUX, "v1", "Kustomization")

    def put(observed):
        ready = {"type": "Ready", "status": "True", "observedGeneration": observed}
        status = {"observedGeneration": observed, "conditions": [ready]}
        status["lastAppliedRevision"] = "main@sha1:" + "a" * 40
        kubectl.put(f"{FLUX}/v1", "Kustomization", "apps", status=status)

    wait = partial(readiness_loop, "op", "kustomization", "apps", "default", condition("Ready"))
    put(observed=0)
    is_ready, why = await wait(False, 0)
    assert not is_ready
    assert "apps" in why
    put(observed=2)
    assert await wait(False, LONG, kubectl, revision="a" * 40) == COMPLETED
    assert not (await wait(False, 0, "default", revision="b" * 40))[0]
    assert [cluster.name for cluster in (await client.list_clusters()).clusters] == ["default"]

    gone = asyncio.create_task(wait(True, LONG))
    kubectl("delete", "kustomization/apps")
    assert await gone == COMPLETED


async def test_a_failed_workflow_ends_the_wait_with_its_cause(client, kubectl):
    kubectl.define("argoproj.io", "v1alpha1", "Workflow")
    status = {"phase": "Failed", "message": "the push was refused"}
    status["conditions"] = [{"type": "Completed", "status": "True"}]
    kubectl.put("argoproj.io/v1alpha1", "Workflow", "commit", status=status)
    wait = partial(readiness_loop, "op", "workflow", "commit", "default")
    succeeded = {"jsonpath_filter": "status.phase", "value": "Succeeded"}
    is_ready, why = await wait(succeeded, False, LONG)
    assert not is_ready
    assert "the push was refused" in why
    assert await wait(None, False, LONG) == COMPLETED
    assert "the items are" in (await readiness_loop("op", "pod", "a", "", succeeded, False, 1))[1]


async def test_a_field_is_compared_by_equality_or_by_a_function(client, kubectl):
    group = "eks.aws.upbound.io"
    kubectl.define(group, "v1beta1", "NodeGroup")
    status = {"atProvider": {"scalingConfig": [{"desiredSize": 3}], "version": "1.31.4"}}
    kubectl.put(f"{group}/v1beta1", "NodeGroup", "pool", status=status)

    async def wait(path, value, timeout=LONG, **more):
        wanted = {"jsonpath_filter": f"status.atProvider.{path}", "value": value, **more}
        return await readiness_loop("op", "nodegroup_aws", "pool", None, wanted, False, timeout)

    def begins(value, found):
        return found.startswith(value)

    assert await wait("scalingConfig[0].desiredSize", "3") == COMPLETED
    assert await wait("version", "1.31", function=begins) == COMPLETED
    is_ready, why = await wait("version", "1.32", 0, function=begins)
    assert not is_ready
    assert "the value is 1.31.4" in why
