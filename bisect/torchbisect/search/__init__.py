"""Observations → behaviours → what to run next → changes. Nothing here does any I/O."""
