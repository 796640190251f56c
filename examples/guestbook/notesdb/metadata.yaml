name: notesdb
summary: A small SQLite database
description: Keeps its data on storage, and gives each client its password through a secret.
provides:
  database: {interface: notesdb}
peers:
  cluster: {interface: notesdb_cluster}
storage:
  data: {type: filesystem, minimum-size: 16M}
