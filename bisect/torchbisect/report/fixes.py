"""The folder of `--fix`: where each file goes, and why one is missing."""

from dataclasses import replace
from pathlib import Path

from torchbisect.diagnose.case import Case, Diagnosis
from torchbisect.diagnose.fix import regression
from torchbisect.diagnose.fix.handover import PATCH, Handover, Lacking
from torchbisect.diagnose.fix.texts import shim_name
from torchbisect.model.errors import InputError
from torchbisect.model.result import Fix
from torchbisect.report.outputs import check_writable, require_replaceable, sealed, write
from torchbisect.system import logs

_NO_PATCH, _NO_TEST = "There is no patch, because ", "There is no test, because "
_LACKS = {
    Lacking.NATIVE: _NO_PATCH + "the cause is in native code.",
    Lacking.UNPROVED: _NO_PATCH + "no cause is proved.",
    Lacking.NO_CURE: _NO_PATCH + "the proved lines did not bring all the wanted results.",
    Lacking.OTHER_PACKAGE: _NO_PATCH + "the cause is in files that the wheel does not list.",
    Lacking.SHIM_FAILED: "There is no shim, because it did not give the wanted behaviour when run.",
    Lacking.COST: _NO_TEST + "a cost depends on the machine.",
    Lacking.NO_SCRIPT: _NO_TEST + "there is no small script that shows the change in every run.",
    Lacking.NO_ASSERTION: _NO_TEST + "no assertion was found that holds on the wanted side alone.",
    Lacking.FAILED: "Making the fix failed: `-v` shows how.",
}


class FixFolder:
    """The files are written last, or a project's later runs would find a new test."""

    def __init__(self, folder: str | None) -> None:
        """Refuse now a folder that would fail after the work."""
        self._folder = Path(folder or "").expanduser()
        self._files: dict[Path, str] = {}
        self._first = ""
        if not folder:
            return
        if self._folder.is_dir():
            for name in (PATCH, regression.NAME):
                check_writable(self._folder / name)
        elif self._folder.exists():
            raise InputError(f"--fix {folder} is a file.", "Give a folder, which may be new.")
        else:
            places = self._folder, *self._folder.absolute().parents
            check_writable(next(path for path in places if path.parent.exists()))

    def add(self, case: Case, diagnosis: Diagnosis, found: Handover) -> Diagnosis:
        """Each change after the first gets a folder of its own, inside this one."""
        name = f"{case.options.package}-{case.change.after}"
        if case.lab.device != "cpu":
            name += f"-{case.lab.device}"
        self._first = self._first or name
        folder = self._folder if name == self._first else self._folder / name
        missing = [_LACKS[lack] for lack in found.lacks]

        def place(file: str, text: str) -> str | None:
            try:
                require_replaceable(folder / file)
            except InputError:
                if text:
                    missing.append(f"{folder / file} is not torchbisect's, so it was left alone.")
                return None
            self._files[folder / file] = text
            return str(folder / file) if text else None

        fix = Fix(
            patch=place(PATCH, found.patch),
            shim=place(f"{shim_name(case.new)}.py", found.shim),
            test=place(regression.NAME, found.test),
        )
        advice = replace(
            diagnosis.advice, shim_releases=found.releases, suite=found.suite, not_written=missing
        )
        return replace(diagnosis, fix=fix, advice=advice)

    def write(self) -> None:
        """An earlier command's file goes if there is no new one, since it would mislead."""
        for path, text in self._files.items():
            if text:
                path.parent.mkdir(parents=True, exist_ok=True)
                write(str(path), sealed(text))
            else:
                with logs.suppressed(InputError):
                    require_replaceable(path)
                    path.unlink(missing_ok=True)
