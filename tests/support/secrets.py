"""Made-up secrets. They are built as the tests run, so that no file holds what looks like one."""

import random
import string


def made_up(length, *, digits=True, seed=0):
    alphabet = string.ascii_letters + (string.digits if digits else "")
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))
