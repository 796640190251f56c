"""OSM's connector for KDUs that are Helm charts."""

from charmline.osm.helm.connector import K8sHelm3Connector

__all__ = ["K8sHelm3Connector"]
