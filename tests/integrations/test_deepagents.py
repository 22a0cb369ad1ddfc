import pickle

import pytest


@pytest.fixture
def backend(home, tmp_path):
    from memd.integrations.deepagents import Backend

    return Backend(tmp_path)


def make_agent(backend, *calls, threads=True):
    """An agent whose model makes these tool calls. None ends a run. `prompts` are its system prompts."""
    from deepagents import create_deep_agent
    from deepagents.backends import CompositeBackend, StateBackend
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver

    prompts = []

    class Model(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

        def _generate(self, messages, *args, **options):
            prompts.append(messages[0].text)
            return super()._generate(messages, *args, **options)

    said = (
        AIMessage("", tool_calls=[{"id": f"call{n}", "name": call[0], "args": call[1]}] if call else [])
        for n, call in enumerate(calls)
    )
    routed = CompositeBackend(StateBackend(), {"/memories/": backend})
    agent = create_deep_agent(
        Model(messages=said),
        backend=routed,
        memory=["/memories/MEMORY.md"],
        checkpointer=InMemorySaver() if threads else None,
    )

    def run(thread):
        state = agent.invoke(
            {"messages": "Go on."}, {"configurable": {"thread_id": thread} if threads else {}}
        )
        return [message.text for message in state["messages"] if message.type == "tool"]

    return run, prompts


def test_it_runs_in_a_deep_agent(backend, home, tmp_path):
    home.client(tmp_path).add("deploy", title="Deploy", hook="staging is on 9090")
    plan, index = "/memories/plans/a.txt", "/memories/MEMORY.md"
    run, prompts = make_agent(
        backend,
        ("write_file", {"file_path": plan, "content": "tea\n"}),
        ("edit_file", {"file_path": plan, "old_string": "tea", "new_string": "coffee"}),
        ("write_file", {"file_path": index, "content": "- [Plan](plans/a.txt)\n"}),
        ("grep", {"pattern": "coffee", "path": "/memories/"}),
        ("delete", {"file_path": "/memories/plans"}),
        None,
    )
    replies = run("one")
    assert "staging is on 9090" in prompts[0]
    assert plan in replies[3] and not [each for each in replies if "Error" in each]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["MEMORY.md", "deploy.md"]
    client = home.client(tmp_path)
    client.undo(client.status()["seq"])
    assert (tmp_path / "plans/a.txt").read_text() == "coffee\n"


def test_one_conversation_cannot_overwrite_anothers_change(backend, tmp_path):
    (tmp_path / "a.md").write_text("first\n")
    read = ("read_file", {"file_path": "/memories/a.md"})

    def write(text):
        return "write_file", {"file_path": "/memories/a.md", "content": text}

    run, _ = make_agent(
        backend, read, None, read, write("two\n"), None, write("one\n"), read, write("both\n"), None
    )
    run("one")
    run("two")
    _, refused, reread, written = run("one")
    assert "Read it first" in refused and "two" in reread and "Error" not in written
    assert (tmp_path / "a.md").read_text() == "both\n"


def test_a_write_needs_the_version_that_was_served(backend, tmp_path):
    file = tmp_path / "a.md"
    file.write_text("one\n")
    assert "not read" in backend.write("/a.md", "blind\n").error
    assert "not read" in backend.upload_files([("/a.md", b"blind\n")])[0].error
    assert backend.read("/a.md", 0, 0).no_lines_requested
    assert "not read" in backend.write("/a.md", "blind\n").error
    backend.download_files(["/a.md"])
    assert backend.edit("/a.md", "one", "two").occurrences == 1
    assert backend.write("/a.md", "three\n").error is None
    file.write_text("three\ntheirs\n")
    assert backend.edit("/a.md", "three", "four").error is None
    assert "not read" in backend.write("/a.md", "five\n").error
    assert file.read_text() == "four\ntheirs\n"


def test_edits_agree_with_the_stock_backend_and_keep_line_ends(backend, tmp_path, tmp_path_factory):
    from deepagents.backends import FilesystemBackend

    stock = FilesystemBackend(tmp_path_factory.mktemp("stock"))
    for method, *arguments in (
        ("write", "/d/a.md", "x y\nx z"),
        ("edit", "/d/a.md", "x", "w"),
        ("edit", "/d/a.md", "z\n", "w"),
        ("edit", "/d/a.md", "x", "w", True),
        ("edit", "/d", "x", "w"),
        ("edit", "/none", "x", "w"),
        ("read", "/d/a.md", 1, 5),
        ("upload_files", [("/b.txt", b"text"), ("/../c", b"")]),
        ("delete", "/d"),
        ("delete", "/d"),
        ("download_files", ["/b.txt", "/d/a.md"]),
    ):
        assert getattr(backend, method)(*arguments) == getattr(stock, method)(*arguments)
    (tmp_path / "crlf.md").write_bytes(b"a\r\nb\r\n")
    backend.edit("/crlf.md", "a\nb", "a\nc\nb")
    assert (tmp_path / "crlf.md").read_bytes() == b"a\r\nc\r\nb\r\n"
    (tmp_path / "mixed.md").write_bytes(b"a\r\nb\nc\nd\re\n")
    backend.edit("/mixed.md", "b\nc", "\\1")
    assert (tmp_path / "mixed.md").read_bytes() == b"a\r\n\\1\nd\re\n"
    assert "only UTF-8" in backend.upload_files([("/pic.png", b"\x89PNG")])[0].error


def test_a_copy_writes_to_the_same_store_and_has_served_nothing(backend, tmp_path):
    backend.write("/a.md", "one\n")
    copy = pickle.loads(pickle.dumps(backend))
    assert "not read" in copy.write("/a.md", "blind\n").error
    assert copy.edit("/a.md", "one", "two").error is None
    assert (tmp_path / "a.md").read_text() == "two\n"


READ = ("read_file", {"file_path": "/memories/a.md"})
WRITE = ("write_file", {"file_path": "/memories/a.md", "content": "mine\n"})
DELEGATE = ("task", {"description": "Go on.", "subagent_type": "general-purpose"})


@pytest.mark.parametrize(
    ("calls", "is_written"),
    [
        ([READ, WRITE, None, None], True),
        ([READ, None, WRITE, None], False),
        ([DELEGATE, READ, WRITE, None, None, None], True),
        ([DELEGATE, READ, None, DELEGATE, WRITE, None, None, None], False),
        ([("read_file", {**READ[1], "limit": 1}), WRITE, None, None], False),
    ],
    ids=["one run", "two runs", "one sub-agent", "two sub-agents", "a part"],
)
def test_each_run_and_each_sub_agent_has_only_what_it_was_served(backend, tmp_path, calls, is_written):
    (tmp_path / "a.md").write_text("one\ntwo\n")
    run, _ = make_agent(backend, *calls, threads=False)
    run(None), run(None)
    assert ((tmp_path / "a.md").read_text() == "mine\n") == is_written
