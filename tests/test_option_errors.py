"""An invalid option gets a plain sentence, never pydantic's own text."""

from datetime import date

import pytest
from pydantic import TypeAdapter, ValidationError

import octcadx
from octcadx import FinetuneConfig, PretrainConfig, Settings, UserError
from octcadx.errors import describe_error
from octcadx.experiments.grid import ExperimentGrid
from octcadx.language import using_language
from octcadx.runs.config import RUN_CONFIG
from planted import plant_model

REQUIRED = {
    FinetuneConfig: {},
    PretrainConfig: {"method": "outpainting"},
    Settings: {},
    ExperimentGrid: {"methods": ["ctl"], "folds": 2},
}
BAD_VALUES = [
    *(None, True, -1, 0, 0.5, 65, 10**30, float("nan"), float("inf"), date(2027, 1, 1), object()),
    *("", "many", "{x}", "x" * 200, "9" * 5000, "\udcff", b"\xff"),
    *([], [None], [[1]], ["x"], [7], {}, {1: 2}),
]


def error_of(validate, value):
    with pytest.raises(ValidationError) as raised:
        validate(value)
    return raised.value


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": "many"}, "epochs: The value must be a whole number."),
        ({"epochs": 1.5}, "epochs: The value must be a whole number."),
        ({"epochs": 0}, "epochs: The value must be at least 1."),
        ({"epochs": 10**7}, "epochs: The value must be at most 1000000."),
        ({"seed": 2**31}, "seed: The value must be less than 2147483648."),
        ({"size": 65}, "size: The value must be a multiple of 32."),
        ({"memory": 0}, "memory: The value must be greater than 0."),
        ({"memory": "nan"}, "memory: The value must be a number."),
        ({"allow_long": "perhaps"}, "allow_long: The value must be true or false."),
        ({"name": 5}, "name: The value must be text."),
        ({"name": "x" * 101}, "name: The text must have at most 100 characters."),
        ({"weights": 5}, "weights: The value must be the path of a file or folder."),
        ({"device": "tpu"}, "device: The value must be one of 'auto', 'cpu', 'cuda', 'mps'."),
        ({"Epoch": 3}, "Epoch: There is no option with this name. Check the spelling."),
        (
            {"epochs": 0, "seed": "x"},
            "epochs: The value must be at least 1. seed: The value must be a whole number.",
        ),
    ],
)
def test_a_keyword_option_is_refused_in_a_plain_sentence(study, options, message):
    with pytest.raises(UserError) as raised:
        octcadx.finetune(study, **options)
    assert str(raised.value) == message


@pytest.mark.parametrize("kind", REQUIRED)
def test_no_bad_value_of_any_option_shows_pydantics_text(kind):
    refused = 0
    for options in ({name: value} for name in kind.model_fields for value in BAD_VALUES):
        try:
            kind.model_validate(REQUIRED[kind] | options)
        except ValidationError as error:
            refused += 1
            message = describe_error(error)
            assert not any(details["msg"] in message for details in error.errors()), message
            assert not any(text in message for text in ("Input", "literal[", "Value error"))
    assert refused > 10 * len(kind.model_fields)


def test_the_members_of_a_union_are_not_named():
    message = describe_error(error_of(RUN_CONFIG.validate_python, {"method": "ctl", "epochs": 0}))
    assert message.startswith("epochs: The value must be at least 1.")
    assert "Config" not in message


def test_any_other_kind_of_error_has_a_plain_fallback():
    assert describe_error(error_of(TypeAdapter(date).validate_python, "x")) == (
        "The value is not valid."
    )
    assert describe_error(error_of(Settings.model_validate_json, "{")) == "The value is not valid."


def test_the_sentence_is_translated():
    error = error_of(FinetuneConfig.model_validate, {"epochs": 0})
    with using_language("zh_CN"):
        assert not any(letter.isascii() and letter.isalpha() for letter in describe_error(error))


@pytest.mark.parametrize(
    ("options", "cause"), [({"name": "x" * 101}, "at most 100"), ({"voter": "both"}, "voter must")]
)
def test_tuning_refuses_bad_options(study, options, cause):
    plant_model(study)
    with pytest.raises(UserError, match=cause):
        octcadx.tune(study, 0.9, **options)
