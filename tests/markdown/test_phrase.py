import pytest

from memd.markdown.phrase import Phrase


@pytest.mark.parametrize(
    ("phrase", "text", "replaced"),
    [
        ("npm test", "Run NPM  test, not pnpm test.", "Run X, not pnpm test."),
        ("port 80", "port 80. port 8080, port 80.1", "X. port 8080, port 80.1"),
        ("a b", "a\r\n  b, a\n\nb", "X, a\n\nb"),
        ("use npm", "use `npm` or **use** npm, use **npm ci**", "X or X, X** ci**"),
        ("a_b (c)", r"a\_b (c)", "X"),
        ("café", "cafe\u0301", "X"),
        ("数据库", "我们的数据库是", "我们的X是"),
        (
            "npm",
            "npm-check npm_x npm.cmd https://a.io/npm npm.",
            "npm-check npm_x npm.cmd https://a.io/npm X.",
        ),
        ("a b", "> a\n> b", "> X"),
        ("project", "---\ntype: project\n---\nproject", "---\ntype: project\n---\nX"),
        (".*", "a .* b", "a X b"),
        ("a", "[a](a.md) [[a]]", "[X](a.md) [[a]]"),
    ],
)
def test_a_phrase_is_replaced_as_words(phrase, text, replaced):
    assert Phrase(phrase).replaced(text, "X", "\n") == replaced
