"""Seeding the random generators, and telling whether and what the workload drew from them."""

from __future__ import annotations

import contextlib
import os
import random
import re
import sys
import zlib
from types import FrameType

from ..model.messages import Orders
from .imports import STANDARD_LIBRARY, Hooks, before, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_FACTORY = re.compile(r"(rand|randn|randint|randperm)(_like)?")
_IN_PLACE = re.compile(
    r"(uniform|normal|random|bernoulli|exponential|geometric|cauchy|log_normal)_"
)
_SAMPLERS: dict[str, Callable[[Any, int], Any]] = {
    "normal": lambda torch, size: torch.normal(torch.zeros(size), 1.0),
    "bernoulli": lambda torch, size: torch.bernoulli(torch.ones(size) / 2),
    "multinomial": lambda torch, size: torch.multinomial(torch.ones(size), size),
    "poisson": lambda torch, size: torch.poisson(torch.ones(size) * 5),
    "randint": lambda torch, size: torch.randint(99, (size,)),
}
_OPAQUE = re.compile(r"binomial|_standard_gamma|_sample_dirichlet")


class Seeder:
    """With ``seeding`` set to ``shifted``, even seeds that the script chose are replaced.

    With ``fixed``, the draws are fingerprinted, which takes a profile hook and is slow.
    """

    def __init__(self, orders: Orders, hooks: Hooks) -> None:
        self._seed, self._seeding, self._device = orders.seed, orders.seeding, orders.device
        self._hooks, self._pid = hooks, os.getpid()
        self._drawn: list[object] = []
        self._factories: set[str] = set()
        self._states: dict[str, tuple[Callable[[], object], object]] = {}
        """For each global generator, how to read its state, and what that was once seeded."""
        self._used: set[str] = set()
        self._seeds = random.Random(f"torchbisect {orders.seed}")
        self._python()
        hooks.after("numpy.random", self._numpy)
        hooks.after("torch", self._torch)

    def finish(self) -> tuple[list[str], str | None]:
        """The generators that were used, and a fingerprint of the draws.

        The fingerprint is equal in two releases only if both drew the same numbers.
        """
        if self._seeding == "fixed":
            sys.setprofile(None)
        used = set(self._used)
        for name, (state, seeded) in self._states.items():
            with contextlib.suppress(Exception):
                if state() == seeded:
                    continue
            used.add(name)
        if self._seeding == "fixed" and None not in self._drawn:
            with contextlib.suppress(Exception):
                samples = [self._sample(name) for name in sorted(used - {"entropy"})]
                return sorted(used), str(zlib.crc32(repr(samples).encode()))
        return sorted(used), None

    def _sample(self, name: str) -> list[object]:
        """The next numbers depend on how much was drawn, and on the algorithms."""
        if name == "random":
            return [random.random(), random.gauss(0, 1), random.sample(range(99), 3)]
        if name == "numpy":
            numpy = sys.modules["numpy.random"]
            samples: list[object] = [numpy.rand()]
            if name in self._used:  # only the global generator's algorithms are frozen
                new = numpy.default_rng(0)
                draws = new.random(3), new.standard_normal(3), new.permutation(9), new.choice(9, 3)
                samples += [draw.tolist() for draw in draws]
            return samples
        torch = sys.modules["torch"]
        samples = [torch.rand(4).tolist(), *self._drawn]
        for factory in sorted(self._factories):
            for size in (3, 40):  # short and long tensors are filled by different code
                torch.default_generator.manual_seed(0)
                draw = _SAMPLERS.get(factory)
                drawn = draw(torch, size) if draw else getattr(torch, factory)(size)
                samples.append([round(x, 4) for x in drawn.tolist()])
        return samples

    def _python(self) -> None:
        self._sow("random", random, random.getstate)
        seed = random.Random.seed

        def seed_instance(generator: Any, a: Any = None, version: int = 2) -> None:
            # tempfile has a generator of its own, whose names must not repeat.
            caller = sys._getframe(1)
            while caller.f_back and caller.f_code.co_filename == random.__file__:
                caller = caller.f_back
            if a is None and not caller.f_code.co_filename.startswith(STANDARD_LIBRARY):
                a = self._fresh_seed("random")
            seed(generator, a, version)

        def entropy(size: int) -> None:
            if not self._hooks.importing():
                self._used.add("entropy")

        before(os, "urandom", entropy)
        vars(random)["_urandom"] = os.urandom
        random.Random.seed = seed_instance  # type: ignore[method-assign, assignment]

    def _numpy(self, module: Any) -> None:
        def state() -> object:
            _, key, *rest = module.get_state()
            return key.tobytes(), rest

        self._sow("numpy", module, state)
        # An unseeded default_rng() or RandomState() takes its seed from this function.
        for name in ("numpy.random.bit_generator", "numpy.random._bit_generator"):
            if name in sys.modules:
                vars(sys.modules[name])["randbits"] = lambda _: self._fresh_seed("numpy")

    def _fresh_seed(self, name: str) -> int:
        """For a generator that the workload did not seed. Forked workers must not share theirs."""
        if not self._hooks.importing():
            self._used.add(name)
        repeatable = os.getpid() == self._pid and not self._hooks.importing()
        return (self._seeds if repeatable else random.SystemRandom()).getrandbits(128)

    def _sow(self, name: str, module: Any, state: Callable[[], object]) -> None:
        with contextlib.suppress(Exception):
            module.seed(self._seed)
            self._states[name] = state, state()
            self._shift(module, "seed")

    def _shift(self, module: Any, name: str) -> None:
        if self._seeding == "shifted":
            patch(module, name, lambda call, *_: call.func(self._seed))

    def _torch(self, torch: Any) -> None:
        # torch.manual_seed imports the whole compiler in some releases, which takes seconds.
        with contextlib.suppress(Exception):
            getattr(torch, "default_generator", torch).manual_seed(self._seed)
            torch.cuda.manual_seed_all(self._seed)
            if sys.platform == "darwin":
                torch.mps.manual_seed(self._seed)

        def state() -> object:
            found = torch.get_rng_state()
            return found.tolist() if hasattr(found, "tolist") else found

        self._states["torch"] = state, None
        if self._device == "cpu":  # looking at another device's generator would start the device
            with contextlib.suppress(Exception):
                self._states["torch"] = state, state()
        for owner in (torch, getattr(torch, "random", None)):
            self._shift(owner, "manual_seed")
        if self._seeding == "fixed":
            sys.setprofile(self._note)

    def _note(self, frame: FrameType, event: str, function: Any) -> None:
        if event != "c_return":
            return
        name = function.__name__
        if _FACTORY.fullmatch(name) or name in _SAMPLERS:
            self._factories.add(name.replace("_like", ""))
        elif _OPAQUE.fullmatch(name):
            self._drawn.append(None)
        elif _IN_PLACE.fullmatch(name):
            try:
                head = function.__self__.detach().reshape(-1)[:8].tolist()
                self._drawn.append([float(f"{x:.3g}") for x in head])
            except Exception:
                self._drawn.append(None)
