"""What a model's card says is true, matches its weights, and gives no patient away."""

import base64
import hashlib
import json
import re
import time

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import octcadx
from octcadx.exchange.model_files import read_model_file
from octcadx.learning.networks.checking import check_network
from octcadx.learning.networks.weights import find_weights, identify_weights
from support import add_stripes, noise, write_scan, write_table

QUICK = {"recipe": "quick", "size": 64}
NEW_IN_FORMAT_5 = ("layout", "start_weights", "lesions")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("WardSecret")
    study = octcadx.Study.create(folder / "study", octcadx.Settings(ready_cut=True))
    add_stripes(study, folder, [("CC" if n % 2 else "MI", "train") for n in range(6)])
    octcadx.finetune(study, name="all but patient-5", **QUICK)
    octcadx.finetune(study, name="with Patient-5", start="all but patient-5", **QUICK)
    octcadx.export_model(study, folder / "model.octmodel", "with Patient-5")
    return study


@pytest.fixture
def exported(home):
    return home.folder.parent / "model.octmodel"


def header_of(file):
    with safe_open(file, "numpy") as opened:
        return json.loads(opened.metadata()["octcadx"])


def rewritten(file, to, format_4=False, **changes):
    header = header_of(file)
    if format_4:
        header["card"] = {k: v for k, v in header["card"].items() if k not in NEW_IN_FORMAT_5}
        header["card"]["format"] = 4
    header["card"] |= changes
    save_file(load_file(file), to, {"octcadx": json.dumps(header)})
    return to


def hashed(salt, patient):
    """A patient's ID, hashed as in format 4."""
    return hashlib.sha256(f"{salt}{patient.casefold()}".encode()).hexdigest()[:32]


@pytest.mark.slow
def test_an_exported_header_confirms_no_id_and_has_32_bytes_of_each_frame(home, exported):
    header = header_of(exported)
    text, seen = json.dumps(header).casefold(), header["card"]["seen"]
    for scan in home.scans.all():
        words = scan.patient, hashed(seen["salt"], scan.patient)[:16], scan.path.name, "WardSecret"
        assert [word for word in words if word.casefold() in text] == []
    assert len(base64.urlsafe_b64decode(seen["fitted_signs"])) == 6 * 32


@pytest.mark.slow
def test_back_in_its_own_study_a_model_is_not_validated_on_its_patients_other_scans(
    home, exported, patch_study, tmp_path
):
    rows = [f"{scan.path},{scan.patient},MI,train" for scan in home.scans.all()]
    for n, patient in enumerate(("Patient-0", "new")):
        rows.append(f"{write_scan(tmp_path / f'{n}.tif', n, (96, 96))},{patient},CC,train")
    octcadx.import_table(patch_study, write_table(tmp_path, "path,patient,label,split", *rows))
    octcadx.import_model(patch_study, exported)
    comparison = octcadx.compare_models(patch_study)
    assert comparison.patients == 1


@pytest.mark.slow
def test_a_file_of_format_4_opens_is_guarded_by_its_ids_and_passes_none_on(
    exported, patch_study, tmp_path
):
    seen = header_of(exported)["card"]["seen"]
    known = hashed(seen["salt"], "Patient-0")
    seen = {key: seen[key] for key in ("salt", "scans", "fitted")} | {"patients": [known]}
    model = octcadx.import_model(
        patch_study, rewritten(exported, tmp_path / "old", True, seen=seen)
    )
    assert model.card.initial_weights == "unverified"
    write_scan(tmp_path / "x.tif", pixels=noise(0, (96, 96)))
    table = write_table(tmp_path, "path,patient,label,split", "x.tif,Patient-0,MI,test")
    octcadx.import_table(patch_study, table)
    with pytest.raises(octcadx.UserError, match="has seen"):
        octcadx.evaluate(patch_study, model.name)
    octcadx.export_model(patch_study, tmp_path / "again", model.name)
    assert known not in json.dumps(header_of(tmp_path / "again"))


GIANT = "vit_gigantic_patch14_clip_224.laion2b"
WRONG_NETWORKS = [
    {"backbone": GIANT},
    {"backbone": "resnet34"},
    {"backbone": "no_such_network"},
    {"backbone": "resnet18.no_such_weights"},
    {"backbone": "unet3d"},
    {"input_kind": "grey+lbp"},
    {"dimensions": 7},
    {"classes": ["MI", "CC", "EP"]},
    {"task": "segmentation", "regions": [0, 1], "has_decoder": True},
    {"rule": {"threshold": 0.5, "arms": 99, "wrap": False}},
]


@pytest.mark.parametrize(
    "change", [*WRONG_NETWORKS, {"input_size": 1024}, {"classes": ["CC", "MI"]}], ids=str
)
def test_a_card_that_does_not_match_its_weights_is_refused_at_once(
    exported, patch_study, tmp_path, change
):
    file, started = rewritten(exported, tmp_path / "wrong.octmodel", **change), time.process_time()
    with pytest.raises(
        octcadx.UserError, match=r"wrong\.octmodel: this model's card does not match"
    ):
        octcadx.import_model(patch_study, file)
    assert time.process_time() - started < 2
    assert patch_study.models.all() == patch_study.runs.all() == []


@pytest.mark.slow
@pytest.mark.parametrize("change", WRONG_NETWORKS, ids=str)
def test_a_mismatched_card_of_format_4_is_refused_by_building_its_network(
    exported, tmp_path, change
):
    file = rewritten(exported, tmp_path / "wrong.octmodel", True, **change)
    with pytest.raises(octcadx.UserError, match=r"wrong\.octmodel: "):
        contents = read_model_file(file)
        check_network(file, contents.card, contents.weights)


@pytest.mark.slow
def test_a_giant_of_format_4_is_neither_imported_nor_built_if_a_study_has_it(
    exported, patch_study, tmp_path
):
    stripes = add_stripes(patch_study, tmp_path, [("MI", "train"), ("CC", "train")])
    giant = rewritten(exported, tmp_path / "giant.octmodel", True, backbone=GIANT)
    with pytest.raises(
        octcadx.UserError, match=r"giant\.octmodel: this model's card does not match"
    ):
        octcadx.import_model(stripes, giant)
    model = octcadx.import_model(stripes, exported)
    (model.folder / "card.json").write_text(json.dumps(header_of(giant)["card"]))
    stripes.models.activate(model.name)
    refusal = re.escape(f"{model.weights}: this model's card does not match")
    with pytest.raises(octcadx.UserError, match=refusal):
        octcadx.score(stripes)
    with pytest.raises(octcadx.UserError, match=refusal):
        octcadx.finetune(stripes, start=model.name)


@pytest.fixture
def altered_weights(home, tmp_path):
    """A file of ImageNet weights with one tensor changed, and the file's checksum."""
    tensors = load_file(find_weights(home.models.get().card.backbone, None))
    file = tmp_path / "Secret.safetensors"
    save_file(tensors | {"conv1.weight": tensors["conv1.weight"] * np.float32(1.01)}, file)
    return file, hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.mark.slow
def test_a_card_never_calls_altered_weights_imagenet(stripes, altered_weights):
    file, checksum = altered_weights
    octcadx.finetune(stripes, name="first", weights=file, **QUICK)
    card = octcadx.finetune(stripes, name="second", start="first", **QUICK).card
    assert (card.start_weights.sha256, card.published) == (checksum, False)
    assert card.origin == f"first, from custom ({checksum[:8]})"
    assert not re.search("ImageNet|Secret", card.model_dump_json())


@pytest.mark.slow
def test_a_comparison_never_calls_altered_weights_imagenet(stripes, altered_weights, tmp_path):
    file, checksum = altered_weights
    grid = f"""methods = ["imagenet"]\nrepeats = 1
        [finetune]\nrecipe = "quick"\nsize = 64\nweights = '{file}'"""
    (tmp_path / "grid.toml").write_text(grid, "utf-8")
    octcadx.compare(stripes, tmp_path / "grid.toml", tmp_path / "out")
    page = (tmp_path / "out" / "comparison.html").read_text("utf-8")
    assert (f"custom ({checksum[:8]})" in page, checksum in page) == (True, True)
    assert "ImageNet" not in page


def test_a_renamed_copy_of_imagenet_weights_is_recognised(home, tmp_path):
    backbone, file = home.models.get().card.backbone, tmp_path / "Secret.safetensors"
    file.write_bytes(find_weights(backbone, None).read_bytes())
    assert identify_weights(backbone, file) == home.models.get().card.start_weights
    assert identify_weights(backbone, file).source == "ImageNet"
