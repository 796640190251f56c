"""A request that the server may have admitted is sent again, and a refused one is not."""

import grpc
import pytest
from google.rpc.error_details_pb2 import ErrorInfo
from google.rpc.status_pb2 import Status

import charmline
from charmline.v1.action_service_pb2 import RunActionRequest
from charmline.v1.operation_pb2 import OperationEvent


class Unavailable(grpc.RpcError):
    """A call that ends with one of the server's reasons."""

    def __init__(self, reason):
        self.status = Status()
        self.status.details.add().Pack(ErrorInfo(reason=reason))

    def trailing_metadata(self):
        return [("grpc-status-details-bin", self.status.SerializeToString())]

    def details(self):
        return "the store failed"

    def code(self):
        return grpc.StatusCode.UNAVAILABLE

    def __iter__(self):
        raise self

    def cancel(self):
        pass


def start_after(reasons):
    """Gives the request id of each try, the last of which is admitted."""
    ids = []

    def method(request, timeout):
        ids.append(request.options.request_id)
        if len(ids) <= len(reasons):
            return Unavailable(reasons[len(ids) - 1])
        return iter([OperationEvent(operation_id="a1", sequence=1, started={})])

    with charmline.connect("unix:/nowhere") as client:
        assert client.follow(method, RunActionRequest()).id == "a1"
    return ids


def test_request_in_doubt_is_sent_again_under_its_id():
    first, *others = start_after(["ADMISSION_UNKNOWN", "STORE_UNAVAILABLE"])
    assert first
    assert others == [first, first]


def test_refused_request_is_not():
    with pytest.raises(charmline.CharmlineError, match="STORE_UNAVAILABLE"):
        start_after(["STORE_UNAVAILABLE"])
