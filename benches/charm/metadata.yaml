name: trivial
summary: Does as little as a charm can.
description: Goes active when it starts, and has one action.
