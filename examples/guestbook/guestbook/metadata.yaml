name: guestbook
summary: An application that uses notesdb
description: Writes the database's members and password into its settings file.
requires:
  database: {interface: notesdb, limit: 1}
