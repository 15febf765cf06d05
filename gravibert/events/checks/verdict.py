"""The verdict on an event: which checks have failed, and whether that rules out an answer."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from gravibert.events.checks.examination import Examination
from gravibert.events.checks.questions import CHECKS, require_checks
from gravibert.findings import Finding


@dataclass
class Verdict:
    """The checks that have failed so far. A failure rules out an answer, unless it is overruled.

    Attributes:
        overrule: The names of the checks that may fail.
        findings: The failures, in the order in which they were found.
        notes: Remarks that do not rule out an answer.
    """

    overrule: Collection[str] = ()
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.overrule = [self.overrule] if isinstance(self.overrule, str) else self.overrule
        require_checks(self.overrule)

    @property
    def objection(self) -> Finding | None:
        """The first failure that is not overruled, if there is one."""
        return next((each for each in self.findings if each.check not in self.overrule), None)

    @property
    def reason(self) -> str | None:
        """Why there is no answer, or None if there is one."""
        return self.objection.cause if self.objection else None

    @property
    def overruled(self) -> list[Finding]:
        """The failures that the user has set aside."""
        return [each for each in self.findings if each.check in self.overrule]

    def hear(self, findings: Iterable[Finding]) -> None:
        """Record failures up to the first that is not overruled. The rest of a generator is never run."""
        findings = iter(findings)
        while not self.objection and (finding := next(findings, None)):
            self.findings.append(finding)


def judge(examination: Examination, overrule: Collection[str] = ()) -> Verdict:
    """Run the checks of the data in the order of `CHECKS`, until one fails that `overrule` does not name."""
    verdict = Verdict(overrule, notes=examination.notes)
    verdict.hear(examination.segment.findings)
    for check in CHECKS:
        if check.faults and not verdict.objection:
            verdict.hear(Finding(check.name, cause) for cause in check.faults(examination))
    return verdict
