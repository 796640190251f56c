name: probe
summary: Shows what a unit's agent does.
description: Logs each hook, and runs any script as an action.
provides:
  out: {interface: probe}
requires:
  in: {interface: probe}
