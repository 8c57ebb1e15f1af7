"""``python boot.py ORDERS.json``: loads the agent without putting the tool on the path."""

import sys

if __name__ == "__main__":
    del sys.path[0]
    sys.dont_write_bytecode = False  # for the agent's own modules; `main` restores it
    import gc
    import importlib
    import types

    package = types.ModuleType("_torchbisect")
    package.__path__ = [__file__[: -len("/agent/boot.py")]]
    sys.modules[package.__name__] = package
    # The agent's objects last to the end, so no collection need look at them, now or later.
    gc.disable()
    agent = importlib.import_module("_torchbisect.agent.main")
    gc.freeze()
    gc.enable()
    agent.main(sys.argv[1])
