"""Whether search goes by meaning, and the command that makes it so."""

from memd.config.loader import Config
from memd.doctor.check import Check
from memd.embedding import extra, model


def checks(config: Config) -> list[Check]:
    configured = config.settings.recall.model
    if not extra.is_installed():
        message = "it goes by keywords only, since the `semantic` extra is not installed"
        return [Check("search", "note", message, f"Run `{extra.install_command()}`.")]
    if found := model.find(configured):
        return [
            Check("search", "ok", f"it goes by keywords and by meaning, with the model in {found.folder}")
        ]
    if configured:
        return [Check("search", "warning", f"there is no model in {configured}", "Correct `recall.model`.")]
    message = "it goes by keywords only, since the model is not downloaded"
    return [Check("search", "note", message, "Run `memctl model fetch`.")]
