"""Handing over a proved cause as a patch and a shim, and the change as a test."""
