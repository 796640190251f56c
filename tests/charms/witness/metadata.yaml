name: witness
summary: Says in its status what it has seen.
description: Its status names the code that last ran, and the config and peers that it found.
peers:
  ring: {interface: ring}
provides:
  out: {interface: witness}
requires:
  in: {interface: witness}
