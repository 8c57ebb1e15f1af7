"""Runs inside the environments: standard library only, Python 3.7 and later, relative imports."""
