name: trivial
summary: Does as little as a charm can.
description: Goes active once it is configured, and records each change in its status.
