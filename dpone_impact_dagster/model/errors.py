"""The errors that reach a user. Each message names the cause and the next step."""


class ImpactError(Exception):
    """Something failed. `transient` means that trying again later may be enough."""

    exit_code = 1

    def __init__(self, message: str, *, code: str = "error", transient: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.transient = transient


class InputError(ImpactError):
    """A file, flag or setting is not what was expected."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code="bad_input")


class MissingExtraError(ImpactError):
    def __init__(self, need: str, extra: str) -> None:
        super().__init__(
            f"{need} needs the '{extra}' extra. From a checkout of dpone-impact-dagster, "
            f"run: pip install '.[{extra}]'",
            code="missing_extra",
        )


class Refusal(ImpactError):
    """The request was understood, and carrying it out would not be safe."""

    exit_code = 2
