"""The offline driver: files in, admission, stand-ins for controllers, a virtual clock."""
