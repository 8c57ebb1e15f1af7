"""Interpreters, uv, and the cache of environments."""
