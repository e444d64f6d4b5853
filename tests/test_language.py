import importlib.util
from pathlib import Path
from string import Formatter

import pytest
from babel.messages.pofile import read_po

from octcadx import language

_SCRIPT = Path(__file__).parents[1] / "scripts" / "translations.py"


def fields(message):
    return {(name, form) for _, name, form, _ in Formatter().parse(message) if name}


def test_each_message_in_the_source_has_a_translation_with_its_fields():
    spec = importlib.util.spec_from_file_location("translations", _SCRIPT)
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    wanted = {message.id for message in script.template() if message.id}
    for file in ("octcadx.pot", "zh_CN/LC_MESSAGES/octcadx.po"):
        with (script.LOCALE / file).open("rb") as stream:
            given = {message.id: message.string for message in read_po(stream) if message.id}
        assert given.keys() == wanted, "run scripts/translations.py"
    assert [key for key, text in given.items() if not text or fields(key) != fields(text)] == []


@pytest.mark.parametrize(
    ("system", "setting", "expected"),
    [
        ("zh-Hans-CN", None, "zh_CN"),
        ("Chinese (Simplified)_China", None, "zh_CN"),
        ("de_DE", None, "en"),
        ("zh_CN", "en", "en"),
        ("en_US", "zh_CN", "zh_CN"),
    ],
)
def test_the_setting_comes_before_the_system(system, setting, expected, own_language):
    language.save_language(setting)
    assert language.preferred_language(system) == expected


def test_with_no_window_the_locales_variables_decide(own_language, monkeypatch):
    monkeypatch.setenv("LANGUAGE", "zh_CN:en")
    monkeypatch.setenv("LC_MESSAGES", "zh_CN.UTF-8")
    with language.using_language(language.preferred_language()):
        assert language.tr("Patient: {patient}", patient="{0}") == "患者\uff1a{0}"
    assert language.tr("Patient") == "Patient"
