"""The rig's addresses, and the settings that point Juju at them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Final

BRIDGE: Final = "rigbr"
PREFIX: Final = "10.36.0"
# Every mock listens here.
SERVICES: Final = f"{PREFIX}.1"
# The rest of the /24 is node-rig's.
HOST_ADDRESSES: Final = tuple(f"{PREFIX}.{number}" for number in range(10, 128))

FILES_PORT: Final = 8080
CHARMHUB_PORT: Final = 8081
LXD_PORT: Final = 8443

FILES_URL: Final = f"http://{SERVICES}:{FILES_PORT}"
CHARMHUB_URL: Final = f"http://{SERVICES}:{CHARMHUB_PORT}"
LXD_URL: Final = f"https://{SERVICES}:{LXD_PORT}"
# Nothing listens here: Juju's pods pull only the images that the node lacks.
IMAGE_REPOSITORY: Final = "rig.invalid/juju"

MODEL_CONFIG: Final[Mapping[str, str | bool]] = MappingProxyType(
    {
        "agent-metadata-url": f"{FILES_URL}/tools",
        "image-metadata-url": f"{FILES_URL}/images",
        "container-image-metadata-url": f"{FILES_URL}/images",
        "image-metadata-defaults-disabled": True,
        "container-image-metadata-defaults-disabled": True,
        "charmhub-url": CHARMHUB_URL,
        "enable-os-refresh-update": False,
        "enable-os-upgrade": False,
        "disable-telemetry": True,
    }
)


def mac_address(address: str) -> str:
    return f"00:16:3e:00:00:{int(address.split('.')[3]):02x}"
