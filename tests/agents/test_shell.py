import pytest

from memd import paths
from memd.agents import shell

CASES = {
    "rm -f a.md 'b c.md' notes.txt": "write /w/a.md, write /w/b c.md",
    "cat > /m/a.md <<'EOF'\nit's > b.md\nrm c.md\nEOF\nrm d.md": "overwrite /m/a.md, write /w/d.md",
    "cat <<-EOF >>a.md\n\ttext\n\tEOF": "write /w/a.md",
    'echo "a > b.md" \\> c.md # > d.md': "",
    "echo x>a.md 2>&1; echo y &> b.md 2>/dev/null": "overwrite /w/a.md, overwrite /w/b.md",
    "sed -i.bak 's/a/b/' a.md && sed -n 1p b.md": "write /w/a.md, read /w/b.md",
    "perl -pi -e 's/a/b/' a.md": "write /w/a.md",
    "M=~/m; rm \"$M\"/a.md ${M}/b.md $OTHER/c.md '$M'/d.md": "write ~/m/a.md, write ~/m/b.md",
    "(cd /m && rm a.md); cd sub\nrm \\\n  b.md": "write /m/a.md, write /w/sub/b.md",
    "cat a.md | head; cat c.md > d.md": "read /w/a.md, overwrite /w/d.md, read /w/c.md",
    "sort < e.md": "read /w/e.md",
    "rm S/{a,b}.md": "write /w/S/a.md, write /w/S/b.md",
    "pushd /m && ls && popd && echo > a.md": "overwrite /w/a.md",
    "cd /m; cd -; echo > a.md": "overwrite /w/a.md",
    "cp -t bak /m/a.md": "overwrite /w/bak/a.md",
    "perl -Mstrict -ne print a.md": "maybe_write /w/a.md",
    "python3 - <<X\nopen('/m/a.md', 'w')\nX": "maybe_write /m/a.md",
    "node -e \"fs.rmSync('~/m/a.md')\"": "maybe_write ~/m/a.md",
    "cat a.md 2>/dev/null || ls b.md": "read /w/a.md",
    "cp a.md b.md; mv c.md /tmp/": "overwrite /w/b.md, overwrite /tmp/c.md, write /w/c.md",
    "echo | tee a.md | sudo tee -a b.md": "overwrite /w/a.md, write /w/b.md",
    "git rm a.md; git add b.md; grep x *.md; memctl edit c.md": "write /w/a.md, read /w/*.md",
    "python fix.py a.md; for f in *.md; do :; done": "maybe_write /w/a.md, maybe_write /w/*.md",
    "find /m -name '*.md' -delete; find /n -name '*.md'": "maybe_write /m",
    "rm -r old": "write /w/old",
    "echo 'never closed > ": "",
    "cat <<< x > a.md": "overwrite /w/a.md",
}


@pytest.mark.parametrize("command", CASES)
def test_what_a_command_does_to_which_files(command):
    found = ", ".join(f"{use} {path}" for path, use in shell.uses(command, "/w"))
    assert found == CASES[command].replace("~", paths.home())
