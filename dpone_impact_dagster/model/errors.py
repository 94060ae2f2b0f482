"""The errors that reach a user. Each message names the cause and the next step."""

from dpone_impact_dagster.model.findings import Code, Finding, sentences
from dpone_impact_dagster.model.passwords import hide_passwords


class ImpactError(Exception):
    """Something failed. `transient` means that trying again later may be enough."""

    exit_code = 1

    def __init__(self, problem: Finding | str, *more: Finding, transient: bool = False) -> None:
        self.finding = Code.ERROR.finding(message=problem) if isinstance(problem, str) else problem
        self.findings = (self.finding, *more)
        self.code = self.finding.code
        self.transient = transient
        super().__init__(sentences(self.findings))


class InputError(ImpactError):
    """A file, flag or setting is not what was expected."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.BAD_INPUT.finding(message=hide_passwords(message)))


class MissingExtraError(ImpactError):
    def __init__(self, need: str, extra: str) -> None:
        super().__init__(Code.MISSING_EXTRA.finding(need=need, extra=extra))


class Refusal(ImpactError):
    """The request was understood, and carrying it out would not be safe."""

    exit_code = 2
