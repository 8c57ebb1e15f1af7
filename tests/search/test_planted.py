"""One real difference among generated noise is always found, and noise alone is never blamed."""

import io
import itertools
import json
import random
import uuid

import numpy as np
import pytest
from PIL import Image

from support.simulation import changes, doubt, ok, raised, simulate
from torchbisect.compare import text as texts
from torchbisect.compare import values
from torchbisect.model import blobs
from torchbisect.model.messages import Omission
from torchbisect.model.records import Output, Setting, WrittenFile
from torchbisect.report.remarks import remark_text

NOISE = (
    lambda dice: str(uuid.UUID(int=dice.getrandbits(128))),
    lambda dice: f"{dice.random():.6f}",
    lambda dice: f"{dice.uniform(1, 900):.1f} ms",
    lambda dice: f"\x1b[3{dice.randrange(8)}m{dice.randrange(10**6)}\x1b[0m",
    lambda dice: "<run>/tmp/" + "".join(dice.choices("abcdefgh_1", k=8)),
    lambda dice: str([dice.randrange(2) for _ in range(12)]),
    lambda dice: dice.choice(["heads", "tails"]),
)
CHANNELS = (
    "stdout",
    "stderr",
    "value",
    "array",
    "frame",
    "text",
    "npy",
    "image",
    "bytes",
    "breaks",
)


def blob(data):
    return blobs.put([data.encode() if isinstance(data, str) else data])


def saved(save):
    save(file := io.BytesIO())
    return blob(file.getvalue())


def workload(seed, channel, first):
    """From the release `first` on, one thing in `channel` is different."""
    dice = random.Random(seed)
    noises, row, cell = dice.choices(NOISE, k=3), dice.randrange(4), dice.randrange(900)
    retries, named_by_chance = dice.random() < 0.3, dice.random() < 0.3

    def run(place, _):
        def result(name):
            return 7 + (name == channel and place >= first)

        def text(name):
            if channel not in (name, None):
                return blob(f"{name} {dice.random()}")
            lines = [
                f"{noises[n % 3](dice)} step {n} score {result(name) if n == row else 7}"
                f" {noises[0](dice)}"
                for n in range(4)
            ]
            if retries:
                lines[2:2] = ["connection lost, trying again"] * dice.randrange(9)
            return blob("\n".join(lines))

        def array(name):
            numbers = np.ones(900, "uint8")
            numbers[cell] = result(name)
            return numbers.reshape(30, 30)

        log = f"log-{dice.random()}.txt" if named_by_chance else "log.txt"
        frame = {"seconds": np.array([dice.random()]), "score": array("frame")}
        return ok(
            shape=[30, 30],
            output=Output(text("stdout"), text("stderr"), blob(""), text("value")),
            array=values.stored(array("array")),
            container=values.stored(frame),
            graph_breaks=result("breaks"),
            files=[
                WrittenFile(log, text("text"), text=True),
                WrittenFile("a.npy", saved(lambda file: np.save(file, array("npy")))),
                WrittenFile(
                    "a.png", saved(lambda f: Image.fromarray(array("image")).save(f, "png"))
                ),
                WrittenFile("a.bin", blob(bytes([0, result("bytes")]))),
                WrittenFile("salt.bin", blob(b"\0" + dice.randbytes(8))),
            ],
        )

    return simulate(3, run)


@pytest.mark.parametrize("channel", CHANNELS)
def test_a_planted_difference_is_found(channel):
    first = 1 + CHANNELS.index(channel) % 2
    assert changes(workload(f"{channel} {first}", channel, first)) == [(first - 1, first)]


def test_noise_alone_is_no_change():
    found = workload(1, None, 0).findings()
    assert (found.changes, found.doubts) == ([], [])


def test_a_phrase_of_varying_length_hides_neither_of_its_neighbours():
    dice = random.Random(0)
    for line in ("{result} {phrase} done", "start {phrase} got {result}"):

        def run(place, _, line=line):
            phrase = " ".join(str(dice.random()) for _ in range(dice.randrange(1, 9)))
            return ok(line.format(result=place >= 2, phrase=phrase))

        assert changes(simulate(4, run)) == [(1, 2)]


def test_a_long_line_is_compared_token_by_token():
    dice = random.Random(0)

    def run(place, _):
        return ok(
            json.dumps({"at": dice.random(), **{n: n == 70 and place >= 2 for n in range(99)}})
        )

    assert changes(simulate(4, run)) == [(1, 2)]


def test_a_line_of_chatter_in_one_release_does_not_move_a_logged_change():
    def run(place, _):
        return ok(stderr=("[W] slow path\n" if place == 2 else "") + f"accuracy {int(place >= 2)}")

    assert changes(simulate(5, run)) == [(1, 2)]


def test_what_was_masked_is_shown():
    def run(place, setup):
        return ok(f"ok\ntook {(place + 1) * (100 if setup.control == 'disturbed' else 1)} ms")

    found = simulate(2, run).findings()
    assert (found.changes, found.doubts) == ([], [])
    assert "“took 1 ms” → “took 2 ms”" in remark_text(found.notes[0])


def test_a_newest_release_that_fails_early_does_not_vouch_for_the_others():
    def run(place, setup):
        if place == 3:
            return raised(chance=[])
        return ok(f"using {'97.98.99' if setup.control == 'renamed' else setup.version}", chance=[])

    assert changes(simulate(4, run, everything=True)) == [(2, 3)]


def test_a_training_log_can_change_twice():
    dice = random.Random(0)

    def run(place, setup):
        start = dice.random() if setup.seeding == "shifted" else 0.5
        loss = (start + (place >= 2) / 100) * (1e-9 if place >= 4 else 1)
        return ok(f"loss {loss:.5f}", chance=["torch"], draws="same")

    assert changes(simulate(6, run)) == [(1, 2), (3, 4)]


@pytest.mark.parametrize("question", [{"named": ("1.2.0",)}, {"cheap": ("1.2.0", "1.4.0")}])
def test_a_release_inside_is_run_when_named_or_cheap(question):
    search = simulate(6, lambda place, _: raised() if place == 2 else ok(), **question)
    assert changes(search) == [(1, 2), (2, 3)]


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (
            raised("name 'x' is not defined", "NameError", omission=Omission("name", "x", 3)),
            "on line 3: define or import x",
        ),
        (
            ok(
                imported=False,
                modules=["numpy"],
                setting=Setting(python="3.8", packages={"numpy": "1"}),
            ),
            "no run imported torch: try --package numpy",
        ),
        (ok(cut=["stdout"]), "stdout is too large"),
    ],
)
def test_what_is_no_verdict(run, said):
    assert said in doubt(simulate(3, lambda *_: run).findings())


def test_a_long_log_is_read_a_few_times_and_not_once_for_each_step(monkeypatch):
    compared, of_rows = itertools.count(), texts._Comparison.of_rows
    monkeypatch.setattr(
        texts._Comparison, "of_rows", lambda *rows: (next(compared), of_rows(*rows))[1]
    )
    runs, nothing = itertools.count(10), blob("")

    def run(place, _):
        now = next(runs)
        lines = (f"05:{now}:00.{n} step {n} {n == 1234 and place}\n" for n in range(2000))
        return ok(output=Output(blob("".join(lines)), nothing, nothing, nothing))

    search = simulate(2, run, repeat=2)
    assert changes(search) == [(0, 1)]
    assert next(compared) <= 2 * 2000 * len(search.evidence.log)
