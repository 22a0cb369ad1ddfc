"""An OpenAI Agents SDK agent with the current project's memory: python openai_agent.py "your task"

It needs `pip install openai-agents`, an OPENAI_API_KEY, and `memctl` on the path.
"""

import asyncio
import json
import os
import sys

from agents import Agent, Model, Runner
from agents.mcp import MCPServerStdio


async def instructions(memory: MCPServerStdio) -> str:
    """The SDK shows a model none of a server's own instructions, and loads no index."""
    parts = [memory.session.instructions]
    # A project that has saved nothing yet has no index, and the reply is then an error.
    if index := (await ask(memory, "show", id="MEMORY")).get("body"):
        parts.append(f"The index of your memory:\n{index}")
    if handoff := (await ask(memory, "handoff")).get("handoff"):
        parts.append(f"The last session left this unfinished:\n{handoff['body']}")
    return "\n\n".join(parts)


async def ask(memory: MCPServerStdio, tool: str, **arguments: str) -> dict:
    return json.loads((await memory.call_tool(tool, arguments)).content[0].text)


async def run(task: str, model: Model | None = None) -> str:
    # Without `env`, the server would not get variables such as MEMD_STORE.
    command = {"command": "memctl", "args": ["mcp"], "env": dict(os.environ)}
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as memory:
        agent = Agent(
            name="assistant", instructions=await instructions(memory), mcp_servers=[memory], model=model
        )
        return (await Runner.run(agent, task)).final_output


if __name__ == "__main__":
    print(asyncio.run(run(" ".join(sys.argv[1:]))))
