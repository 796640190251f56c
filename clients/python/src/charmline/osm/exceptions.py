"""OSM's exceptions.

Where OSM is installed, each derives from its namesake there. LCM's `except` clauses then catch
them as they stand, along with those of the connectors that were not replaced.
"""

# mypy cannot follow a base class that is chosen at run time.
# mypy: disable-error-code="misc"

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module


def _namesake(name: str) -> type[Exception]:
    for module in ("osm_lcm.n2vc.exceptions", "n2vc.exceptions"):
        with suppress(ImportError):
            found: type[Exception] = getattr(import_module(module), name, Exception)
            return found
    return Exception


class _Described(Exception):
    """Stands before OSM's classes, whose constructors and texts differ between releases."""

    def __init__(self, message: str = "") -> None:
        Exception.__init__(self, message)
        self.message = message

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.message!r})"


class K8sException(_Described, _namesake("K8sException")):
    """Any failure of the Kubernetes connector."""


class MethodNotImplemented(_Described, _namesake("MethodNotImplemented")):
    """Kept for code that catches it. No method here raises it."""


class N2VCException(_Described, _namesake("N2VCException")):
    """Any failure of the N2VC connector."""


class N2VCBadArgumentsException(N2VCException, _namesake("N2VCBadArgumentsException")):
    """The arguments in `bad_args` are wrong."""

    def __init__(self, message: str = "", bad_args: Sequence[str] | None = None) -> None:
        super().__init__(message)
        self.bad_args = list(bad_args or ())


class N2VCConnectionException(N2VCException, _namesake("N2VCConnectionException")):
    """The server, the controller or a host cannot be used."""

    def __init__(self, message: str = "", url: str | None = None) -> None:
        super().__init__(message)
        self.url = url


class N2VCTimeoutException(N2VCException, _namesake("N2VCTimeoutException")):
    """The limit that `timeout` names, `total` or `progress`, has passed."""

    def __init__(self, message: str = "", timeout: str = "") -> None:
        super().__init__(message)
        self.timeout = timeout


class N2VCExecutionException(N2VCException, _namesake("N2VCExecutionException")):
    """A primitive failed."""

    def __init__(self, message: str = "", primitive_name: str = "") -> None:
        super().__init__(message)
        self.primitive_name = primitive_name


class N2VCInvalidCertificate(N2VCException, _namesake("N2VCInvalidCertificate")):
    """Kept for code that catches it. Controllers' certificates are the server's concern."""


class N2VCNotFound(N2VCException, _namesake("N2VCNotFound")):
    """There is no such model, application, unit or action."""


class N2VCApplicationExists(N2VCException, _namesake("N2VCApplicationExists")):
    """The execution environment has a charm already."""
