"""Where each fuzzer starts, and the words that it splices in."""

_NESTED = '---\nname: a\ndescription: "x: y"\nmetadata: \n  type: user\n  tags:\n    - a\n---\n\nbody\n'
_REQUEST = '{"jsonrpc":"2.0","id":%s,"method":"%s","params":%s}'

SEEDS = {
    "header": [
        _NESTED + "\x1etype\x1eproject",
        "---\r\ntype: user\r\ndescription: >\r\n  one\r\n  two\r\n# x\r\n---\r\nbody\x1edescription\x1enew",
        "# Title\n\n---\nname: 'a'\nmetadata: {type: user, k: [1, 2]}\n---\n\x1ek\x1ev",
        "---\nname: a\nexpires: 3 March 2026 at 4:05 pm\nmetadata: null\n...\n\x1erisk\x1elow",
        '+++\ntype = "user"\n+++\nbody\n\x1etype\x1ex',
        "no header\n\x1ename\x1e---\ntype: user\n---\n",
    ],
    "index": [
        "# Memory\n\n## User\n- [A](a.md) — one\n  more\n- [B](b.md): two\n\x1eTitle\x1ehook",
        "Work: [B](b.md) · **[A](a.md)** · [[c|C]]\r\n- `a.md` - x; user_e — y\r\n\x1eT\x1eh",
        "| File | About |\n|--|--|\n| [A](a.md) | one |\n| b.md | two |\n\x1eT|\x1e`h`",
        "- [B](b.md)\n- [A](<a.md> 't') see [C](c.md) <!-- x\ny -->\n```\n- [D](sub/d.md)\n```\x1e[T]\x1e- h",
        "---\nname: x\n---\n1. [[a]] → one\n   - [C](./c.md#top) — two\n\n> b.md: three\n\x1eT\x1e",
    ],
    "frame": [
        _REQUEST % ("1", "commit", '{"changes":[{"op":"edit","id":"a","replace":{"old":"x","new":"y"}}]}'),
        _REQUEST
        % ('"k"', "commit", '{"changes":[{"op":"add","id":"a","title":"","hook":"","set":{"k":[1]}}]}'),
        _REQUEST % ("null", "get", '{"store":"/m","id":"\\ud83d\\ude00","seq":1}'),
        _REQUEST % ("1.5", "search", '{"query":' + "[" * 30 + '"]\\""' + "]" * 30 + "}"),
    ],
    "merge": [
        f"{_NESTED}\x1e{_NESTED.replace('user', 'project')}ours\n\x1e{_NESTED.replace('x: y', 'z')}theirs\n",
        "a\nb\nc\n\x1ea\nB\nc\n\x1ea\nb\nc\nd\n",
    ],
    "outline": [
        "## A\nSo:\n- [A](a.md) — one\n  - two\n\n|a|b|\n|-|-|\n|1|2|\n\x1e```\n- [A](a.md)\n```",
        "<!-- memd:keep -->\nProse. More\nprose.\n\n---\n1. [[b]]\n```\nx\n```\n\x1eHere:\n\n1. [[b]]\n",
    ],
    "command": [
        '---\nwhen: ["db/-sh --x"]\n---\n\x1esudo h\x1ea',
        '---\nwhen: ["git push --force", "db/**/*.rb"]\n---\n\x1esudo git -C y push --force\x1edb/a/b.rb',
        "---\ntype: feedback\ndescription: never `npm publish`\n---\n\x1ecd x; cat <<E >$A/{a,b}.md\nx\nE",
    ],
    "phrase": [
        f"{_NESTED}We use **port 80**, see [port 80](a.md).\n\x1eport 80\x1eport: 90",
        f"token = ghp_{'a1' * 18}\nhttps://me:secret99@host\u200b \U000e0041\n\x1ex: y\x1e'z",
    ],
}
WORDS = [
    *("---\n", "metadata:", "type: ", "name: ", "\n  ", "\r\n", ": |\n", "\ufeff", "<!--", "-->", "```\n"),
    *("[A](a.md)", "[B](b.md)", "[[c]]", "a.md", "b.md", "\n- ", " — ", " · ", "; ", " | ", "**", "\\u"),
    *('"id":', '"op":', '"set":', '"params":', "null", "1e999"),
    *("when: ", " && ", "$(", "<<E\n", " --", "sudo ", "## ", "password=", "\u200b"),
]
