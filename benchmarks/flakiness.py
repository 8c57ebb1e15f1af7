"""How often the search is fooled by chance, in simulated histories of twelve releases.

python benchmarks/flakiness.py
"""

from __future__ import annotations

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.simulation import changes, flaky, ok, simulate

for rates, count in (
    *(((rate, rate), 3000) for rate in (0.1, 0.3, 0.5, 0.7)),
    *((pair, 300) for pair in ((0, 0.3), (0, 0.8), (0.3, 0))),
):
    right = wrong = 0
    for seed in range(count):
        search, truth = flaky(seed, *rates)
        found, truth = changes(search), truth * (rates[0] != rates[1])
        right += found == truth
        wrong += bool(found) and found != truth
    print(
        f"rates {rates}: {right / count:.1%} right, {wrong / count:.2%} blame wrongly, of {count}"
    )


def by_chance(dice: random.Random) -> bool:
    return bool(changes(simulate(2, lambda *_: ok(shape=[dice.randrange(2) + dice.randrange(2)]))))


blamed = sum(by_chance(random.Random(seed)) for seed in range(300))
print(f"a shape that depends on chance: {blamed} of 300 blame wrongly")
