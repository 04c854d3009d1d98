"""The live driver: client, watches, writes, lease and serving."""
