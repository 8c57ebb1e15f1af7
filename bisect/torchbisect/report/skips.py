"""Skips, in words."""

from torchbisect.model.skips import Reason, Skip

_WORDS = {
    Reason.NO_WHEEL: "no wheel for {subject} and Python 3.7 or later",
    Reason.NO_WHEEL_FOR_PYTHON: "no wheel for Python {subject}, only for {detail}",
    Reason.NO_WHEEL_FOR_SYNTAX: (
        "the script's syntax needs Python {subject}; its wheels are for {detail}"
    ),
    Reason.ONLY_SOURCE: "no wheel, only a source distribution",
    Reason.NO_SUCH_BUILD: "no {subject} build",
    Reason.NO_MPS_YET: "MPS arrived in 1.12",
    Reason.MACOS_TOO_OLD: "its MPS needs macOS {subject}",
    Reason.DRIVER_TOO_OLD: "{build} needs driver {subject}, and this one is {detail}",
    Reason.NO_CODE_FOR_GPU: "{build} has no code for this GPU ({subject})",
    Reason.NO_PYTHON: "Python {subject} is not installed and could not be fetched ({detail})",
    Reason.NO_COMPANION: "no {subject} matches it",
    Reason.UNSOLVABLE: "its requirements can't be met: {detail}",
    Reason.INSTALL_FAILED: "can't be installed: {detail}",
    Reason.WRONG_HASH: "the index serves a wheel of {subject} that does not have the listed hash",
    Reason.NOT_CACHED: "not in the cache, and --offline is set",
    Reason.PYTHON_DID_NOT_START: "Python did not start: {detail}",
    Reason.NOT_IMPORTABLE: "this Python can't import {subject}",
    Reason.IMPORT_FAILED: "importing {subject} fails: {detail}",
    Reason.KERNEL_FAILED: "a tiny kernel on {subject} fails: {detail}",
    Reason.SYNTAX_TOO_NEW: "the script's syntax is too new for Python {subject}",
    Reason.NO_DEFAULT_DEVICE: (
        "it can't make {subject} the default device; name a device in the script"
    ),
    Reason.COMPILE_UNSUPPORTED: "its torch.compile does not support this Python or system",
    Reason.MISSING_IMPORT: (
        "the script imports {subject}, which is not installed: add its package with --with"
    ),
    Reason.OTHER_COPY_IMPORTED: "the script imported {subject} from {detail}, not from the release",
    Reason.COMMAND_NOT_FOUND: "{subject} was not found: check its name, or add it with --with",
    Reason.NO_TESTS: "the command ran no test: check its arguments",
    Reason.NO_COMPILER: "torch.compile needs a C++ compiler, and there is none",
    Reason.NO_GPU: "the script needs a GPU that this run does not have: choose one with --device",
    Reason.EXITED_125: "the script exited with 125",
    Reason.ANSWERED_SKIP: "the person who judged it chose to skip it",
    Reason.NOT_MEASURED: "there is nothing to measure, as the script ended early: {detail}",
    Reason.NOT_IMPORTED: "nothing imported {subject}: name another package with --package",
    Reason.ALL_TESTS_SKIPPED: "every test was skipped",
    Reason.OTHER_DRAWS: "it draws other random numbers, so its values can't be compared",
}


def skip_text(skip: Skip) -> str:
    return "; ".join(_WORDS[one.reason].format(**vars(one)) for one in (skip, *skip.others))
