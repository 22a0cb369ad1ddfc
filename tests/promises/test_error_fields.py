"""The fields by which a program tells one error from another of its kind."""


def test_a_body_without_a_guard_names_what_is_missing(box):
    store = box.make_store(files={"a.md": "first\n"})
    box.start()
    error = box.json("edit", "a", "--body", "second", "--store", store)["error"]
    assert (error["kind"], error["missing"]) == ("invalid", "if_rev")
    assert "--if-rev" in error["hint"]


def test_only_a_project_without_a_store_says_so(box):
    (box.home / "project/.git").mkdir(parents=True)
    (box.home / "project/.git/HEAD").write_text("ref: refs/heads/main\n")
    box.start()
    error = box.json("list", cwd=box.home / "project")["error"]
    assert (error["kind"], error["missing"]) == ("not_found", "project_store")
    error = box.json("list", "--store", box.home / "project")["error"]
    assert (error["kind"], error.get("missing")) == ("not_found", None)
