"""Drop-in replacements for ETSI OSM's connectors and readiness loop, backed by charmline."""

from charmline.osm.exceptions import (
    K8sException,
    MethodNotImplemented,
    N2VCApplicationExists,
    N2VCBadArgumentsException,
    N2VCConnectionException,
    N2VCException,
    N2VCExecutionException,
    N2VCInvalidCertificate,
    N2VCNotFound,
    N2VCTimeoutException,
)
from charmline.osm.helm import K8sHelm3Connector
from charmline.osm.k8s import K8sJujuConnector
from charmline.osm.n2vc import N2VCJujuConnector
from charmline.osm.progress import N2VCDeploymentStatus
from charmline.osm.readiness import readiness_loop
from charmline.osm.relations import RelationEndpoint

__all__ = [
    "K8sException",
    "K8sHelm3Connector",
    "K8sJujuConnector",
    "MethodNotImplemented",
    "N2VCApplicationExists",
    "N2VCBadArgumentsException",
    "N2VCConnectionException",
    "N2VCDeploymentStatus",
    "N2VCException",
    "N2VCExecutionException",
    "N2VCInvalidCertificate",
    "N2VCJujuConnector",
    "N2VCNotFound",
    "N2VCTimeoutException",
    "RelationEndpoint",
    "readiness_loop",
]
