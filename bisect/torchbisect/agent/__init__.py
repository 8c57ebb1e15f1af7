"""Runs inside the environments: standard library only, Python 3.7 and later, relative imports.

Every run pays for what is imported here, so a plain script's run loads none of `typing`,
`dataclasses`, `pathlib` and `subprocess`. What only commands or explanations need is loaded late.
"""
