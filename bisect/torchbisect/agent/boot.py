"""``python boot.py ORDERS.json``: loads the agent without putting the tool on the path."""

import sys

if __name__ == "__main__":
    del sys.path[0]
    sys.dont_write_bytecode = False  # for the agent's own modules; `main` restores it
    import importlib
    import types

    package = types.ModuleType("_torchbisect")
    package.__path__ = [__file__[: -len("/agent/boot.py")]]
    sys.modules[package.__name__] = package
    importlib.import_module("_torchbisect.agent.main").main(sys.argv[1])
