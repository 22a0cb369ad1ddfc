import asyncio
import runpy
from pathlib import Path

import pytest

from tests.rig import git_in

EXAMPLE = Path(__file__).parents[2] / "examples/openai_agent.py"


@pytest.mark.slow
def test_the_agent_starts_with_what_the_last_one_saved(home, tmp_path, monkeypatch):
    from agents import set_tracing_disabled
    from agents.testing import ScriptedModel, assistant_message, function_call

    set_tracing_disabled(True)
    git_in(tmp_path, "init")
    monkeypatch.chdir(tmp_path)
    run = runpy.run_path(EXAMPLE)["run"]
    note = {"id": "deploy", "title": "Deploy", "hook": "staging is on 9090"}
    saves = [
        function_call("add", note, call_id="1"),
        function_call("handoff", {"body": "Ship it."}, call_id="2"),
    ]
    assert asyncio.run(run("Save.", ScriptedModel([saves, [assistant_message("Saved.")]]))) == "Saved."

    later = ScriptedModel([[assistant_message("Done.")]])
    asyncio.run(run("Go on.", later))
    told = later.calls[0].system_instructions
    assert "staging is on 9090" in told and "Ship it." in told and "Never save secrets" in told
