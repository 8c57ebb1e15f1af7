"""``python boot.py ORDERS.json``: loads the agent without putting the tool on the path.

``python boot.py --serve PACKAGE [MODULE STATEMENT]...`` starts a fork server instead.
"""

import sys

if __name__ == "__main__":
    del sys.path[0]
    import importlib
    import types

    package = types.ModuleType("_torchbisect")
    package.__path__ = [__file__[: -len("/agent/boot.py")]]
    sys.modules[package.__name__] = package
    main = importlib.import_module("_torchbisect.agent.main").main
    if sys.argv[1] == "--serve":
        server = importlib.import_module("_torchbisect.agent.fork_server")
        sys.argv[1:] = [server.serve(sys.argv[2], sys.argv[3:])]
    main(sys.argv[1])
