"""Reading DICOM files and series, and what their headers say about the patient."""

from datetime import date

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from dicom_files import ENCODERS, FRAMES, item, write_dicom
from octcadx import Settings, Study, UserError, import_scans, import_table, read_volume, worklist
from octcadx.splits.leakage import patient_groups, training_scans
from support import assert_whole_or_refused, noise, write_table


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ExplicitVRLittleEndian,
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        *ENCODERS,
    ],
)
def test_frames_come_first_in_every_syntax_and_a_truncated_file_never_gives_fewer(tmp_path, syntax):
    path = write_dicom(tmp_path / "1.2.840.77", syntax=syntax)
    assert np.array_equal(read_volume(path).frames, FRAMES)
    whole = path.read_bytes()
    for length in range(0, len(whole), 131):
        path.write_bytes(whole[:length])
        assert_whole_or_refused(path, FRAMES)


@pytest.mark.parametrize(
    ("attributes", "inverted"),
    [
        ({"PhotometricInterpretation": "MONOCHROME1"}, True),
        ({"RescaleSlope": -1, "RescaleIntercept": 0}, True),
        ({"RescaleSlope": 2, "RescaleIntercept": -9}, False),
    ],
)
def test_larger_is_brighter(tmp_path, attributes, inverted):
    path = write_dicom(tmp_path / "scan.dcm", 4095 - FRAMES if inverted else FRAMES, **attributes)
    assert np.array_equal(read_volume(path).frames, FRAMES)


def test_a_colour_jpeg_is_converted_once(tmp_path):
    rgb = np.full((16, 16, 3), (200, 60, 20), np.uint8)
    stream = encapsulate([bytes(imagecodecs.jpeg8_encode(rgb, 100))])
    colour = {"SamplesPerPixel": 3, "PhotometricInterpretation": "YBR_FULL_422"}
    shape = {"Rows": 16, "Columns": 16, "BitsAllocated": 8, "BitsStored": 8, "HighBit": 7}
    given = colour | shape | {"PlanarConfiguration": 0, "PixelData": stream}
    path = write_dicom(tmp_path / "scan.dcm", FRAMES[0], uid.JPEGBaseline8Bit, **given)
    assert np.allclose(read_volume(path).frames, rgb @ (0.299, 0.587, 0.114), atol=2)


def test_ophthalmic_tomography_has_its_pixel_size_in_a_functional_group(tmp_path):
    groups = [item(PixelMeasuresSequence=[item(PixelSpacing=[0.004, 0.012])])]
    path = write_dicom(tmp_path / "scan.dcm", SharedFunctionalGroupsSequence=groups)
    assert read_volume(path).pixel_size == (4, 12)


@pytest.mark.parametrize("by", ["number", "position"])
def test_a_folder_of_slices_is_one_volume_in_its_own_order_past_stray_files(study, tmp_path, by):
    folder = tmp_path / "series"
    for place, name in enumerate("EBDAC"):
        order = {"InstanceNumber": place + 8}
        if by == "position":
            order = {"ImagePositionPatient": [0, 0, place], "InstanceNumber": 1}
        write_dicom(
            folder / name, FRAMES[place], ImageOrientationPatient=[1, 0, 0, 0, 1, 0], **order
        )
    (folder / "A copy").write_bytes((folder / "A").read_bytes())
    (folder / "Thumbs.db").write_text("no image")
    report = item(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID="1.2.4")
    report.save_as(folder / "report.dcm", enforce_file_format=True, implicit_vr=True)
    assert np.array_equal(read_volume(folder).frames, FRAMES)
    result = import_scans(study, tmp_path / "series")
    assert ([scan.frames for scan in study.scans.all()], result.failures) == ([5], [])
    whole = (folder / "D").read_bytes()
    for length in (0, 100, 140, 400, len(whole) - 9):
        (folder / "D").write_bytes(whole[:length])
        (folder / "D").rename(folder / "D.dcm")
        with pytest.raises(UserError, match=r"D\.dcm: cannot be read"):
            read_volume(folder)
        (folder / "D.dcm").unlink()


@pytest.mark.parametrize(
    ("keyword", "cause"),
    [
        ("SeriesInstanceUID", "2 DICOM series"),
        ("PatientName", "2 DICOM series"),
        ("TemporalPositionIdentifier", "2 time points"),
        ("InstanceNumber", "same position"),
    ],
)
def test_a_folder_that_mixes_volumes_is_refused(study, tmp_path, keyword, cause):
    for n in range(4):
        write_dicom(tmp_path / "mixed" / f"{n}.dcm", FRAMES[n], **{keyword: str(1 + n % 2)})
    (failure,) = import_scans(study, tmp_path / "mixed").failures
    assert (cause in failure, study.scans.all()) == (True, [])


def test_numbered_files_of_several_patients_are_scans_with_their_headers_patient_and_day(
    study, tmp_path
):
    for n, patient in enumerate(["007", "008", "De-identified"]):
        write_dicom(tmp_path / "all" / f"IM{n}", FRAMES[n], PatientID=patient, StudyDate="20240229")
    import_scans(study, tmp_path / "all")
    day = date(2024, 2, 29).isoformat()
    assert [(s.patient, s.day) for s in study.scans.all()] == [
        ("007", day),
        ("008", day),
        (None, day),
    ]


def test_a_scan_whose_header_names_a_test_patient_is_not_trained_on(study, tmp_path):
    paths = [write_dicom(tmp_path / f"{n}.dcm", FRAMES[n], PatientID="X1") for n in range(2)]
    other = write_dicom(tmp_path / "other.dcm", FRAMES[3], PatientID="X2")
    import_table(study, write_table(tmp_path, "path,patient,split", "0.dcm,pseudonym,test"))
    import_scans(study, [*paths, other])
    assert [scan.path for scan in training_scans(study, study.scans.all())] == [other]


def test_slices_from_one_template_are_all_read_and_an_empty_one_is_refused(tmp_path):
    for n, frame in enumerate(FRAMES):
        write_dicom(tmp_path / f"IM{n}", frame, InstanceNumber=1, SOPInstanceUID="1.2")
    assert np.array_equal(read_volume(tmp_path).frames, FRAMES)
    (tmp_path / "IM2").write_bytes(b"")
    with pytest.raises(UserError, match="IM2: cannot be read"):
        read_volume(tmp_path)


def test_enhanced_frames_go_by_their_place_in_the_stack(tmp_path):
    def write(places, times):
        pairs = zip(places, times, strict=True)
        contents = (item(InStackPositionNumber=p, TemporalPositionIndex=t) for p, t in pairs)
        groups = [item(FrameContentSequence=[one]) for one in contents]
        return write_dicom(tmp_path / "scan.dcm", PerFrameFunctionalGroupsSequence=groups)

    assert np.array_equal(read_volume(write([5, 4, 3, 2, 1], [1] * 5)).frames, FRAMES[::-1])
    with pytest.raises(UserError, match="2 time points"):
        read_volume(write([1, 2, 3, 1, 2], [1, 1, 1, 2, 2]))


@pytest.mark.parametrize("name", ["{n}.dcm", "000123_{n}.dcm"])
def test_one_id_from_two_issuers_is_two_patients(tmp_path, name):
    settings = Settings(name_patterns=(r"(?P<patient>\d+)_.*",))
    study = Study.create(tmp_path / "study", settings)
    oid = {"IssuerOfPatientIDQualifiersSequence": [item(UniversalEntityID="1.2.9")]}
    issuers = [*({"IssuerOfPatientID": x} for x in ("North", "South", "NORTH", "south", "")), oid]
    for n, issuer in enumerate(issuers):
        frames = noise(n, (2, 20, 30)).astype(np.uint16)
        file = write_dicom(tmp_path / name.format(n=n), frames, PatientID="000123", **issuer)
        import_scans(study, file)
    patients = [scan.patient.removeprefix("000123") for scan in study.scans.all()]
    assert patients == ["", "@South", "", "@South", "", "@1.2.9"]
    assert len(set(patient_groups(study).values())) == len(worklist(study).lines) == 3
