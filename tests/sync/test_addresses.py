import pytest

from memd.sync.addresses import of_url

SAME = [
    [
        "git@github.com:Me/App.git",
        "https://github.com/me/app",
        "https://x:token@GitHub.com/me/app.git/",
        "ssh://git@github.com/me/app.git",
        "ssh://git@ssh.github.com:443/me/app.git",
        "git://github.com/me/app",
        "github.com:/me/app",
    ],
    ["git@github.com:fork/app.git"],
    ["git@gitlab.com:me/app.git"],
    ["git@ssh.dev.azure.com:v3/org/my%20team/app", "https://org@dev.azure.com/org/my%20team/_git/app"],
    ["ann@server.example:app.git", "ssh://server.example/~ann/app"],
    ["bob@server.example:app.git"],
    ["/srv/git/app.git", "file:///srv/git/app.git/", "../git/app.git"],
    ["/srv/git/App.git"],
]


@pytest.mark.parametrize("urls", SAME, ids=lambda urls: urls[0])
def test_each_spelling_of_a_repository_has_one_address_that_no_other_has(urls):
    [address] = {of_url(url, "/srv/checkout") for url in urls}
    assert address not in {of_url(others[0]) for others in SAME if others is not urls}
