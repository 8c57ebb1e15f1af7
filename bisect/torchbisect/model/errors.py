"""The two ways a command fails. What a script or a release does is never one of them."""


class CommandError(Exception):
    """A cause and a way out, shown to the user in place of a traceback."""

    exit_code: int

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class InputError(CommandError, ValueError):
    """Bad usage or an unusable repro."""

    exit_code = 2


class MachineError(CommandError, RuntimeError):
    """The machine or the network failed."""

    exit_code = 4
