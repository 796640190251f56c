name: vnf
summary: Stands in for an OSM charm.
description: Has the actions that LCM expects, and runs any script as one more.
provides:
  out: {interface: link}
requires:
  in: {interface: link}
