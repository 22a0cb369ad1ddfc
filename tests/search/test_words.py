"""Words as people write them, and the snippet that shows them."""

import sqlite3

import pytest

from memd import errors
from tests.search.searcher import Searcher, note

TEXTS = {
    "thai": "เราย้ายฐานข้อมูลไปยังเซิร์ฟเวอร์ใหม่แล้ว",
    "thai_other": "ทีมงานประชุมกันทุกวันจันทร์",
    "russian": "Перед миграцией сделайте резервную копию",
    "german": "Die Datenbanken stehen in zwei Häusern",
    "spanish": "Siempre desplegamos las configuraciones los lunes",
    "french": "Les sauvegardes sont déployées chaque nuit",
    "portuguese": "As atualizações chegam cedo",
    "greek": "Οι εφαρμογές τρέχουν",
    "arabic": "نستخدم المكتبات الجديدة",
    "hindi": "सभी किताबें यहाँ हैं",
    "mixed": "The team and the customer call this the выгрузка, and not the export",
    "camel": "Call `refreshAccessToken` before parseHTTPHeader2Fast",
    "snake": "It is set by load_user_profile",
    "emoji": "⚠️Careful with 1️⃣walrus",
    "english": "The container and the server are with the porter",
}


@pytest.mark.parametrize(
    ("query", "id", "shown"),
    [
        ("ฐานข้อมูล", "thai", "ฐานข้อมูล"),
        ("ใหม่", "thai", "ใหม่"),
        ("แล้ว", "thai", "แล้ว"),
        ("миграция", "russian", "миграцией"),
        ("Резервные копии", "russian", "резервную копию"),
        ("Datenbank", "german", "Datenbanken"),
        ("Haus", "german", "Häusern"),
        ("desplegar", "spanish", "desplegamos"),
        ("déployer", "french", "déployées"),
        ("atualização", "portuguese", "atualizações"),
        ("εφαρμογή", "greek", "εφαρμογές"),
        ("مكتبة", "arabic", "المكتبات"),
        ("किताब", "hindi", "किताबें"),
        ("выгрузки", "mixed", "выгрузка"),
        ("access token", "camel", "refreshAccessToken"),
        ("refreshaccesstoken", "camel", "refreshAccessToken"),
        ("http headers", "camel", "parseHTTPHeader2Fast"),
        ("loadUserProfile", "snake", "load_user_profile"),
        ("careful walrus", "emoji", "Careful"),
    ],
)
def test_a_word_is_found_in_another_form_and_shown_as_written(make_rig, query, id, shown):
    filler = "0 1 2 3 4 5 6 7 8 9 " * 8
    find = Searcher(make_rig({f"{name}.md": f"{filler}{text} {filler}" for name, text in TEXTS.items()}))
    [hit] = find.search(query)["hits"]
    assert hit["id"] == id and shown in hit["snippet"]


def test_english_is_not_stemmed_as_another_language(make_rig):
    assert Searcher(make_rig({"a.md": TEXTS["english"]})).ids("serve port") == []


def test_an_english_description_does_not_hide_the_bodys_language(make_rig):
    assert Searcher(make_rig({"a.md": note("the one with the rules", TEXTS["german"])})).ids("Datenbank") == [
        "a"
    ]


def test_a_camel_case_id_is_found_by_its_parts(make_rig):
    assert Searcher(make_rig({"billingRetryPolicy.md": note("x", name="other")})).ids("retry") == [
        "billingRetryPolicy"
    ]


def test_a_snippet_shows_the_matching_words_and_no_secret(make_rig):
    filler = "Nothing much happened on that day.\n" * 60
    fact = f"One timezone here.\n{filler[:200]}Reports use the UTC timezone, ghp_{'a1' * 18} said.\n"
    files = {
        "MEMORY.md": "- [Log](log.md) — Session Log\n- [Pets](pets.md) — animals\n",
        "log.md": filler + fact + filler,
        "pets.md": note("the walrus is fed at noon", "Other words."),
    }
    find = Searcher(make_rig(files))
    [hit] = find.search("timezone of a report")["hits"]
    assert "Reports use the UTC timezone" in hit["snippet"][:70] and len(hit["snippet"]) <= 200
    assert hit["snippet"].startswith("…") and "ghp_" not in hit["snippet"]
    assert "walrus is fed" in find.search("walrus")["hits"][0]["snippet"]


@pytest.mark.parametrize(("query", "id"), [("C++ style", "plus"), ("c# style", "sharp"), ("C++20", "plus")])
def test_a_name_that_ends_in_signs_is_a_word_of_its_own(make_rig, query, id):
    files = {"plus.md": note("C++ style", "Braces."), "sharp.md": note("C# style", "Braces.")}
    first, second = Searcher(make_rig(files)).search(query)["hits"]
    assert first["id"] == id and first["score"] > second["score"]


def test_an_old_sqlite_is_named(make_rig, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    with pytest.raises(errors.Unavailable, match=r"SQLite 3\.27 .* has 3\.26\.0"):
        Searcher(make_rig({"a.md": "words\n"})).search("words")
