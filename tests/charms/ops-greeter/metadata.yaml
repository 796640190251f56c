name: ops-greeter
summary: Greets people.
description: A small charm on the ops framework, which python3 must be able to import.
peers:
  friends:
    interface: friendship
