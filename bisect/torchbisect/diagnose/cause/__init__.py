"""From a change to its cause. `investigation.py` is the place to start reading."""
