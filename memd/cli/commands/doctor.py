"""The `doctor` command, which prints the results of the checks in `memd.doctor`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memd.cli import output
from memd.cli.call import Call
from memd.cli.options import command

if TYPE_CHECKING:
    from memd.doctor.check import Check

_STYLES = {"ok": "", "note": output.DIM, "warning": output.YELLOW, "error": output.RED}


@command("doctor", "memctl doctor", store=False)
def doctor(call: Call) -> None:
    """Check memd's installation, and say how to fix each problem.

    It starts no daemon for your stores and changes none of your files. It exits 1 on an error or a warning.
    """
    from memd.doctor import examine

    checks = examine()
    call.exit_code = int(any(check.is_problem for check in checks))
    result = {"ok": not call.exit_code, "checks": [check._asdict() for check in checks]}
    call.report(result, lambda _: _describe(checks))


def _describe(checks: list[Check]) -> None:
    width = max(len(check.name) for check in checks)
    for check in checks:
        status = "info" if check.status == "note" else check.status  # To people, a note is a memory file.
        output.line(f"{status:7}  {check.name:{width}}  {check.message}", _STYLES[check.status])
        if check.fix:
            output.line(f"{'':{width + 11}}fix: {check.fix}", output.CYAN)
