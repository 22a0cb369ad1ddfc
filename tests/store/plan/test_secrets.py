import json

import pytest

from memd import errors
from memd.markdown import credentials

# Put together here, so that no scanner takes this file for a leak.
FAKES = [
    "-----BEGIN OPENSSH PRIVATE" + " KEY-----\nb3BlbnNzaC1rZXktdjEAAAAA\nQyNTUxOQAAACD\n",
    "AKIA" + "Q7W3E5R6T2Y4U7I3",
    "aws_secret_access_key = " + "aB3/" * 10,
    "AIza" + "aB3-x" * 7,
    "GOCSPX-" + "aB3x" * 7,
    "AccountKey=" + "aB" * 43 + "==",
    "dop_v1_" + "0f" * 32,
    "ghp_" + "aB3x" * 9,
    "glpat-" + "aB3x" * 5,
    "xoxb-" + "1234567890-1234567890-aB3xaB3x",
    "https://hooks.slack.com/services/" + "T0123456/B0123456/" + "aB3x" * 6,
    "sk_live_" + "aB3x" * 6,
    "sk-ant-" + "api03-" + "aB3x" * 20,
    "sk-proj-" + "aB3x" * 20,
    "sk-or-v1-" + "0f" * 32,
    "gsk_" + "aB3x" * 13,
    "xai-" + "aB3x" * 20,
    "pplx-" + "aB3x" * 12,
    "r8_" + "aB3x" * 9 + "a",
    "nvapi-" + "aB3x" * 16,
    "lsv2_pt_" + "0f" * 16 + "_" + "0f" * 5,
    "hf_" + "aB" * 17,
    "npm_" + "aB3x" * 9,
    "pypi-AgE" + "aB3x" * 20,
    "SG." + "aB" * 11 + "." + "a" * 43,
    "whsec_" + "aB3x" * 8,
    "ya29." + "aB3x" * 20,
    "shpat_" + "0f" * 16,
    "dapi" + "0f" * 16,
    "dckr_pat_" + "aB3" * 9,
    "rubygems_" + "0f" * 24,
    "sbp_" + "0f" * 20,
    "lin_api_" + "aB3x" * 10,
    "ntn_" + "aB3x" * 11,
    "ATATT3" + "aB3x" * 40,
    "sntrys_" + "aB3x" * 20,
    "glsa_" + "aB3x" * 8 + "_" + "0f" * 4,
    "hvs." + "aB3x" * 6,
    "tskey-auth-" + "aB3x" * 3 + "-" + "aB3x" * 8,
    "AGE-SECRET-KEY-1" + "Q7" * 29,
    "123456789:" + "AA" + "aB3" * 11,
    "https://discord.com/api/webhooks/" + "1" * 18 + "/" + "aB3x" * 17,
    "eyJ" + "aB3x" * 5 + ".eyJ" + "aB3x" * 9 + "." + "aB3x" * 10,
    "postgres://app:" + "s3cret-Pw" + "@db",
    "jdbc:postgresql://db/app?user=app&password=" + "s3cret-Pw",
]
TOKEN = FAKES[7]


def test_each_rule_finds_its_form_and_redacts_it():
    assert [found.name for fake in FAKES for found in credentials.find(f"is `{fake}`.")] == list(
        credentials._RULES
    )
    for fake in FAKES:
        assert fake.strip()[-8:] not in credentials.redact(f"is `{fake}`.")


@pytest.mark.parametrize("password", ["p@ss", "PASSWORD"])
def test_a_password_in_a_url_is_redacted_whole(password):
    assert credentials.redact(f"postgres://app:{password}@db") == "postgres://app:[a password in a URL]@db"


def test_what_notes_are_full_of_is_no_secret():
    assert not list(
        credentials.find(f"commit {'0f' * 20}, ghp_…, sk-learn, task-{'a' * 60}, BEGIN PUBLIC KEY, ASIA")
    )


@pytest.mark.parametrize(
    "text",
    [
        "helpdesk-admin-login-fails-after-the-session-cookie-has-expired",
        "task-proj-1234-login-fails-after-the-session-cookie-has-expired",
        "risk-ant-colony-search-is-slow-on-large-graphs",
        *(
            f"postgres://app:{blank}@db"
            for blank in ("$PASS", "${PASS}", "<password>", "***", "password", "app")
        ),
        *(
            f"jdbc:mysql://db/app?password={blank}&ssl=true"
            for blank in ("", "$PASS", "${PASS}", "<password>", "***", "password", "MY_PASSWORD", "%s")
        ),
        "https://USER:TOKEN@github.com/a and https://me:YOUR_TOKEN@github.com/a",
        "docker://node:20-alpine@sha256:0f0f and http://localhost:3000?email=a@b.com",
        "https://example.com:8443/people/@ann and ssh://git@example.com:22/repo",
    ],
)
def test_a_branch_or_a_blank_to_fill_in_is_no_secret(text):
    assert credentials.redact(text) == text


@pytest.mark.parametrize(
    "change",
    [
        {"append": TOKEN},
        {"hook": TOKEN},
        {"title": TOKEN},
        {"set": {"k": [TOKEN]}},
        {"replace": {"old": "old", "new": TOKEN}},
    ],
)
def test_a_commit_that_adds_one_is_refused_without_printing_it(rig, change):
    rig.add("a", body="old")
    with pytest.raises(errors.Secret) as refusal:
        rig.edit("a", **change)
    assert TOKEN not in json.dumps([refusal.value.to_json(), rig.log])
    assert rig.edit("a", **change, allow_secret=True)["changed"]


def test_one_from_outside_is_a_finding_that_blocks_no_edit_and_spreads_nowhere(rig):
    rig.put("a.md", f"---\ndescription: use {TOKEN}\n---\n\nuse {TOKEN}\n")
    assert "GitHub token on line 2" in rig.findings("secret")["a.md"]["message"]
    rig.edit("a", body=f"still {TOKEN}", force=True)
    assert TOKEN not in json.dumps([rig.audit(), rig.repair("sweep"), rig.repair("migrate"), rig.text()])
