"""Check that the systemd or launchd service, if it is installed, is up to date and running."""

from memd.doctor.check import Check
from memd.service import managers
from memd.setup import service

_INSTALL = "Run `memctl service install`."


def checks() -> list[Check]:
    return [_check()]


def _check() -> Check:
    backend = managers.installed()
    if backend is None:
        if name := managers.manager():
            message = f"not installed; `memctl service install` makes {name} start memd at login"
        else:
            message = "no user service manager is running, so memd starts on demand"
        return Check("service", "note", message)
    if not backend.runs():
        message = f"installed, but {backend.NAME} does not answer, so memd starts on demand"
        fix = "Check again from a login session, outside any sandbox, or run `memctl service remove`."
        return Check("service", "warning", message, fix)
    if files := service.outdated(backend):
        message = f"{next(iter(files))} differs from what `memctl service install` would write now"
        return Check("service", "warning", message, _INSTALL)
    if not backend.is_enabled():
        return Check("service", "warning", f"{backend.NAME} will not start memd at login", _INSTALL)
    if not backend.is_active():
        message = f"installed, but {backend.NAME} is not running memd"
        return Check("service", "warning", message, f"{_INSTALL} If that fails, see `{backend.LOGS}`.")
    return Check("service", "ok", f"{backend.NAME} runs memd, and starts it at login")
