"""Turning what a process left behind into an observation."""

from __future__ import annotations

import contextlib
import re
import signal
from dataclasses import replace
from typing import Any

from torchbisect.errors import MachineError
from torchbisect.probe.launch import Outcome
from torchbisect.probe.observation import Job, Observation, Setting
from torchbisect.releases import torch
from torchbisect.result import Raised, Status, Watched

TOO_NEW = "the script's syntax is too new for Python"
_PRINTED_SHAPE = re.compile(r"torch\.Size\(\[([\d, ]{0,200})\]\)")
_FAILED_TEST = re.compile(r"^(?:(?:FAIL|ERROR): (?=test)|(?:FAILED|ERROR) \S+?::)([\w:]+)", re.M)
_WINDOWS_FAULT = 0xC0000000


def observe(outcome: Outcome, job: Job, setting: Setting) -> Observation:
    done, record = outcome.process, outcome.record

    def short(text: object) -> str:
        text = str(text).encode("utf-8", "replace").decode()
        for path, name in outcome.paths.items():
            text = text.replace(path, name)
        return text

    killer = None if done.timed_out else signal_name(outcome, job)
    status: Status = (
        "timeout" if done.timed_out else "crashed" if killer else "raised" if done.code else "ok"
    )
    seen = Observation(
        status=status,
        setting=replace(setting, variables=outcome.variables),
        exit_code=None if done.timed_out or killer else done.code,
        signal=killer,
        stack=short(_own_frames_removed(outcome.stack)) if done.timed_out or killer else "",
        stdout=short(done.stdout),
        stderr=short(done.stderr),
        seconds=done.seconds,
        timeout=job.timeout,
    )
    # The record comes from the script's own process, so it may be anything.
    with contextlib.suppress(TypeError, ValueError, KeyError, AttributeError, OverflowError):
        error = record.get("error")
        seen = replace(
            seen,
            error=Raised(
                type=short(error["type"]),
                message=short(error["message"]),
                traceback=short(error["traceback"]),
                line=error["line"] and int(error["line"]),
            )
            if error
            else None,
            value=short(record.get("value", "")),
            warnings=[short(text) for text in record.get("warnings", [])],
            watched=_watched(record.get("watched")),
            values=record.get("values") and [float(number) for number in record["values"]],
            expected=bool(record["expected"]) if "expected" in record else None,
            unjudged=short(record.get("unjudged", "")),
            draws=record.get("draws") and str(record["draws"]),
            peak_memory=int(record["peak_memory"]) if "peak_memory" in record else None,
            cost=float(record[job.metric]) if job.metric and job.metric in record else None,
            study=record.get("study"),
        )
    if status == "raised" and not seen.error:
        asked = record.get("exit")
        message = short(asked)[:4000] if isinstance(asked, str) else f"exit status {done.code}"
        if tests := sorted({*_FAILED_TEST.findall(f"{seen.stdout}\n{seen.stderr}")}):
            message += f", failing {', '.join(tests)}"[:2000]
        seen = replace(seen, error=Raised(type="SystemExit", message=message))
    if not job.watch:
        seen = _with_printed_shape(seen)
    reason, blocked = _skip(seen, record)
    return (
        replace(seen, status="skipped", reason=short(reason)[:600], blocked=blocked)
        if reason
        else seen
    )


def signal_name(outcome: Outcome, job: Job) -> str | None:
    code = outcome.process.code
    if job.sandbox and 128 < code < 160 and outcome.record.get("exit") != code:
        code = 128 - code  # bubblewrap reports a signal as a shell does
    if code >= _WINDOWS_FAULT:
        return f"0x{code:08X}"
    with contextlib.suppress(ValueError):
        return signal.Signals(-code).name if code < 0 else None
    return f"signal {-code}"


def _skip(seen: Observation, record: dict[str, Any]) -> tuple[str, bool]:
    """Why the run says nothing about the release, and whether the script is what has to change."""
    text = f"{seen.error.type}: {seen.error.message}" if seen.error else ""
    if "No space left on device" in text:
        raise MachineError(
            "The disk filled up while the script ran.", "Free some space and run again."
        )
    if not record and seen.status == "raised" and not seen.stdout:
        return f"Python did not start: {seen.stderr.strip()[-300:]}", False
    if "syntax" in record:
        return f"{TOO_NEW} {seen.setting.python}", False
    if "missing" in record:
        name = record["missing"]
        return (
            f"the script imports {name}, which is not installed: add its package with --with",
            True,
        )
    if "blocked" in record:
        return str(record["blocked"]), True
    for pattern, reason, blocked in torch.EXCUSES:
        if re.search(pattern, text):
            return reason, blocked
    return str(record.get("skip", "")), False


def _watched(found: Any) -> Watched | None:
    if not found:
        return None
    return Watched(
        name=str(found["name"]),
        chosen=str(found["chosen"]),
        shape=[size and int(size) for size in found["shape"]],
        dtype=found.get("dtype") and str(found["dtype"]),
        strides=found.get("strides") and [int(step) for step in found["strides"]],
    )


def _with_printed_shape(seen: Observation) -> Observation:
    """A shape can be printed from anywhere, and the agent only sees the top level."""
    printed = _PRINTED_SHAPE.findall(seen.stdout)
    watched = seen.watched
    if not printed or (watched and watched.chosen == "last expression"):
        return seen
    shape: list[int | None] = [int(size) for size in re.findall(r"\d+", printed[-1])]
    if watched and watched.shape == shape:
        return replace(seen, watched=replace(watched, chosen="last shape printed"))
    return replace(
        seen, watched=Watched(name="", chosen="last shape printed", shape=shape), values=None
    )


def _own_frames_removed(stack: str) -> str:
    files = r".*[/\\]probe[/\\]agent[/\\]\w+\.py|<frozen importlib.*"
    own = rf'^  File "({files})", .*\n|^Extension modules:.*'
    return re.sub(r"hread 0x[0-9a-f]+", "hread", re.sub(own, "", stack, flags=re.M)).strip()
