"""Files and standard input become text."""

from __future__ import annotations

import codecs
import re
import sys
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import chardet

from torchbisect.model.errors import InputError
from torchbisect.workload.repairs import Repair, Repaired

MAX_BYTES = 5 * 2**20

# Among all the encodings that there are, a few accents would fit many.
_ENCODINGS = """ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32
    cp1252 cp1251 shift_jis cp932 gb18030 big5 cp949"""


@dataclass(frozen=True, kw_only=True)
class Document:
    """What was handed over, as text with ``\\n`` line ends."""

    label: str
    """What messages call it."""
    filename: str
    text: str
    path: Path | None = None
    verbatim: bool = False
    """Whether Python would read the same text from `path`."""
    repairs: tuple[Repair, ...] = ()

    @property
    def suffix(self) -> str:
        return Path(self.filename).suffix.lower()


def read(reference: str, encoding: str | None) -> Document:
    if reference == "-":
        data = sys.stdin.buffer.read(MAX_BYTES + 1) if sys.stdin else b""
        return decode(data, "Standard input", "stdin", encoding)
    path = Path(reference)
    try:
        if path.is_dir():
            raise InputError(
                f"{reference} is a folder.",
                "Name one file in it, or use `torchbisect triage` for all of them.",
            )
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError(
            f"{reference} does not exist.", "Give a file, a link, or - for standard input."
        ) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(
            f"{reference} can't be read: {cause}.", "Check its path and permissions."
        ) from None
    # These mean something else in another process, even when they lead to a regular file.
    stream = not path.is_file() or reference.startswith(("/dev/stdin", "/dev/fd/", "/proc/"))
    return decode(data, reference, path.name, encoding, None if stream else path.resolve())


def decode(
    data: bytes, label: str, filename: str, encoding: str | None, path: Path | None = None
) -> Document:
    if len(data) > MAX_BYTES:
        raise InputError(
            f"{label} is larger than 5 MB.",
            "Move its data to another file, or clear the notebook's outputs.",
        )
    try:
        name, text = to_text(data, encoding)
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{label} can't be read as {encoding}: {error}.",
            "Give --encoding the name of the file's encoding, such as shift_jis, gbk or cp1251.",
        ) from None
    plain = re.sub(r"\r\r?\n|\r", "\n", text).lstrip("\ufeff").rstrip("\0\x1a")
    if "\0" in plain or plain.count("\ufffd") > max(3, len(plain) // 20):
        raise InputError(
            f"{label} is a binary file.", "Give a script, a notebook, an issue or a transcript."
        )
    utf8 = name in ("ascii", "utf-8", "utf-8-sig")
    return Document(
        label=label,
        filename=filename,
        text=plain,
        path=path,
        verbatim=utf8 and plain == text.replace("\r\n", "\n"),
        repairs=() if utf8 or encoding else (Repair(Repaired.ENCODING, name),),
    )


def to_text(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """Return the name of the encoding, which is detected unless it is given, and the text."""
    if not (name := encoding):
        detected = chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS.split())
        name = detected["encoding"] or "utf-8"
    name = codecs.lookup(name).name
    return name, data.decode(name, "strict" if encoding else "replace")


def declare_utf8(source: str) -> str:
    """Correct the coding cookie of a source that is about to be written as UTF-8."""
    return re.sub(r"\A((?:.*\n)??[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+", r"\1utf-8", source)


def safe_stem(filename: str) -> str:
    stem = unicodedata.normalize("NFKD", Path(filename).stem)
    stem = "".join(char for char in stem if not unicodedata.combining(char))
    return re.sub(r"[^\w.-]+", "_", stem, flags=re.ASCII)[:100].strip("-._") or "repro"
