"""``python landlock.py FOLDER... -- COMMAND...`` lets the command write only in those folders.

On Linux it stands in for the sandbox profile of macOS, which denies writes as silently.
"""

import ctypes
import os
import struct
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
EVERY_CHANGE, NO_NEW_PRIVILEGES = 0x7FF2, 38


def call(*arguments):
    values = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    return ctypes.CDLL(None).syscall(*values)


def works():
    return call(CREATE_RULESET, 0, 0, 1) >= 3  # earlier versions allow truncating


def prefix(folders):
    return [sys.executable, "-I", "-S", __file__, "/dev", folders.run, *folders.shared, "--"]


if __name__ == "__main__":
    end = sys.argv.index("--")
    rules = call(CREATE_RULESET, struct.pack("Q", EVERY_CHANGE), 8, 0)
    for path in filter(os.path.isdir, sys.argv[1:end]):
        call(ADD_RULE, rules, 1, struct.pack("=Qi", EVERY_CHANGE, os.open(path, os.O_RDONLY)), 0)
    ctypes.CDLL(None).prctl(NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    assert call(RESTRICT_SELF, rules, 0) == 0
    os.execv(sys.argv[end + 1], sys.argv[end + 1 :])
