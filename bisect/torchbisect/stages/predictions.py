"""The search through the releases, with predictions that let it install fewer of them."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence

from torchbisect.diagnose.cause.prediction import predict
from torchbisect.diagnose.cause.sources import Sources
from torchbisect.envs import remote_wheel
from torchbisect.search.criterion import SLOW_SECONDS
from torchbisect.search.evidence import Setup, Stretch
from torchbisect.session.events import Predicting
from torchbisect.session.session import Session
from torchbisect.stages.causes import sides_of
from torchbisect.tasks.release_task import ReleaseTask

_log = logging.getLogger(__name__)


def search_with_predictions(session: Session, tasks: list[ReleaseTask]) -> None:
    for task in tasks:
        task.stop_for_predictions()
    session.scheduler.complete(tasks)
    while stopped := [(task, task.to_predict) for task in tasks if task.to_predict]:
        for task, stretch in stopped:
            try:
                chances = _predict(session, task, stretch)
            except Exception:  # the search is as right without it
                _log.debug("the prediction failed", exc_info=True)
                chances = {}
            _log.debug("the change is predicted in %s", chances or "no release")
            task.go_on(stretch, chances)
        session.scheduler.complete(tasks)


def _predict(session: Session, task: ReleaseTask, stretch: Stretch) -> dict[str, float]:
    change = task.search.describe(stretch)
    old, new = sides_of(session, task, change)
    if change.flaky or old.seconds - old.typical.import_seconds > SLOW_SECONDS:
        return {}

    def read(version: str, paths: Sequence[str]) -> Mapping[str, str]:
        wheel = task.candidate(Setup(version)).wheel
        assert wheel
        return remote_wheel.read(task.releases.catalog.index, wheel, paths)

    between = [setup.version for setup in stretch.between]
    predicting = Predicting(change.before, change.after)
    with session.progress.during(predicting), Sources(old, between, new, read) as sources:
        return predict(change.kind, old, new, sources)
