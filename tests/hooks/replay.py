"""Hook events in the shapes that Claude Code sends, and a session that sends them around its own tools."""

import itertools
import os
import subprocess

from memd.projects import claude_code

INDEX = "- [A](a.md) — first\n- [B](b.md) — second\n"
TWO_NOTES = {"MEMORY.md": INDEX, "a.md": "a\n", "b.md": "b\n"}
_names = itertools.count()


def event(name, session, cwd, **fields):
    return {
        "hook_event_name": name,
        "session_id": session,
        "transcript_path": "/t/x.jsonl",
        "cwd": str(cwd),
        **fields,
    }


class Session:
    def __init__(self, box, name, cwd=None, **extra):
        self.client, self.name, self.cwd, self.extra = box.client(), name, cwd or box.home, extra
        self.env = box.env | {"CLAUDE_CODE_SESSION_ID": name}

    def send(self, name, patience=1.5, **fields):
        sent = event(name, self.name, self.cwd, **self.extra, **fields)
        output = self.client.call("hook", event=sent, patience=patience)["output"]
        return (output or {}).get("hookSpecificOutput", {})

    def start(self):
        return self.send("SessionStart", source="startup").get("additionalContext")

    def before(self, path, tool="Write", patience=1.5):
        """The reason for a denial, or None."""
        output = self.send("PreToolUse", patience, tool_name=tool, tool_input={"file_path": str(path)})
        assert output.get("permissionDecision", "deny") == "deny", "memd never grants a permission"
        return output.get("permissionDecisionReason")

    def after(self, path, tool="Write", name="PostToolUse"):
        return self.send(name, tool_name=tool, tool_input={"file_path": str(path)}).get("additionalContext")

    def write(self, path, text, tool="Write"):
        """What it is told afterwards. It must not be denied."""
        assert self.before(path, tool) is None
        put(path, text)
        return self.after(path, tool)

    def shell(self, command):
        """Run a command between its hooks. Returns the reason for a denial, or what it is told afterwards."""
        tool = {"tool_name": "Bash", "tool_input": {"command": command}}
        if denial := self.send("PreToolUse", **tool).get("permissionDecisionReason"):
            return f"denied: {denial}"
        done = subprocess.run(["bash", "-c", command], cwd=self.cwd, env=self.env, capture_output=True)
        name = "PostToolUseFailure" if done.returncode else "PostToolUse"
        response = {"stdout": done.stdout.decode(errors="replace")}
        return self.send(name, **tool, tool_response=response).get("additionalContext")

    def read(self, path, offset=1, limit=None, content=None):
        lines = (path.read_text() if content is None else content).split("\n")
        shown = lines[offset - 1 :][:limit]
        file = {
            "content": "\n".join(shown),
            "startLine": offset,
            "numLines": len(shown),
            "totalLines": len(lines),
        }
        tool = {"tool_name": "Read", "tool_input": {"file_path": str(path)}, "tool_response": {"file": file}}
        return self.send("PostToolUse", **tool).get("additionalContext")


def put(path, text):
    temporary = path.with_name(f"{path.name}.tmp.{os.urandom(4).hex()}")
    temporary.write_text(text)
    temporary.rename(path)


class Project:
    """A folder, and Claude Code's memory for it, which the daemon has not discovered yet."""

    def __init__(self, box, files):
        self.box, self.cwd = box, box.home / f"project{next(_names)}"
        self.cwd.mkdir()
        self.root = box.make_store(f".claude/projects/{claude_code.slug(str(self.cwd))}/memory", files)
        self.index, self.client = self.root / "MEMORY.md", box.client(self.root)

    def session(self, name="s", **extra):
        return Session(self.box, f"{name}-{self.cwd.name}", self.cwd, **extra)

    def texts(self):
        return {str(path.relative_to(self.root)): path.read_text() for path in self.root.rglob("*.md")}
