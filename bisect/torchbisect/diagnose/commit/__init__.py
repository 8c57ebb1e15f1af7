"""The commits between two releases."""
