name: sidekick
summary: Lives beside any other unit.
description: A subordinate charm with a hooks folder and no dispatch file.
subordinate: true
requires:
  host: {interface: juju-info, scope: container}
