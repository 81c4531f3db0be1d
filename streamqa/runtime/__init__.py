"""The session driver that runs a pipeline for `listen`, `analyze`, the server and the adapters."""
