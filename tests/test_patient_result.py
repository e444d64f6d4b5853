"""From volumes' verdicts to the clock face, the patient's result and the biopsy sites."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL.ImageColor import getrgb
from scipy.sparse.csgraph import connected_components
from skimage.color import deltaE_cie76, rgb2lab

from octcadx import Settings
from octcadx.clinic.verdict_styles import VERDICT_STYLES
from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.patient import STATUSES, ExamVolume, Overrule, assess
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.verdict import VerdictPolicy
from octcadx.diagnosis.vote import VERDICTS


def readings(*scans):
    """From (clock, verdict) or (clock, verdict, extent), in the order taken."""
    return [
        ExamVolume(
            scan=n,
            clock=clock,
            taken="",
            finding=VolumeFinding(verdict=verdict, extent=sum(extent)),
        )
        for n, (clock, verdict, *extent) in enumerate(scans)
    ]


CLEAR = [(clock, "low-risk") for clock in range(1, 13)]
SCANS = st.tuples(st.none() | st.integers(1, 12), st.sampled_from([*VERDICTS, None]))


@pytest.mark.slow
@given(st.lists(SCANS, max_size=30), st.booleans())
def test_a_high_risk_scan_always_shows_and_low_risk_needs_twelve_readable_sectors(scans, full):
    scans = CLEAR + scans if full else scans
    found = assess(readings(*scans))
    for clock in {clock for clock, verdict in scans if verdict == "high-risk"}:
        assert clock is None or found.sectors[clock].status == "high-risk"
        assert any(site.clock == clock or clock in site.span for site in found.sites)
    assert (found.result == "high-risk") == any(verdict == "high-risk" for _, verdict in scans)
    last = dict(scans)
    clear = all(last.get(clock) == "low-risk" for clock in range(1, 13))
    clear &= all(
        v == "low-risk" if c is None else v in ("low-risk", "inadequate") for c, v in scans
    )
    assert (found.result == "low-risk") == clear


@given(st.sets(st.integers(1, 12), min_size=1))
def test_lesions_are_the_connected_runs_of_the_circle(suspect):
    clocks = sorted(suspect)
    beside = [[(a - b) % 12 in (1, 11) for a in clocks] for b in clocks]
    count, parts = connected_components(np.array(beside), directed=False)
    sites = assess(readings(*((clock, "high-risk", clock / 100) for clock in clocks))).sites
    expected = [set(np.compress(parts == part, clocks)) for part in range(count)]
    assert [set(site.span) for site in sites] == sorted(expected, key=max, reverse=True)
    assert [site.clock for site in sites] == [max(site.span) for site in sites]


def test_a_lesion_across_twelve_is_one_and_a_doubt_ranks_after_it():
    scans = (5, "review", 0.9), (11, "review"), (12, "high-risk", 0.2), (1, "high-risk", 0.3)
    found = assess(readings(*scans))
    assert [(site.clock, site.span) for site in found.sites] == [(1, (11, 12, 1)), (5, (5,))]
    assert (found.result, found.complete) == ("high-risk", False)


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ("inadequate", "low-risk", "low-risk"),
        ("low-risk", "inadequate", "inadequate"),
        ("low-risk", None, "unscored"),
        (None, "low-risk", "unscored"),
        ("review", None, "review"),
        ("review", "low-risk", "review"),
        ("review", "inadequate", "review"),
        ("high-risk", "low-risk", "high-risk"),
    ],
)
def test_what_a_sector_shows_after_a_rescan(first, second, status):
    assert assess(readings((3, first), (3, second))).sectors[3].status == status


def test_the_doctors_verdict_takes_the_models_place():
    (one,) = readings((3, "high-risk"))
    overrule = Overrule(verdict="low-risk", reason="glare", author="", time="")
    found = assess([*readings(*CLEAR), one.model_copy(update={"overrule": overrule})])
    assert (found.result, found.sites) == ("low-risk", ())


def test_a_rescan_does_not_replace_a_scan_that_the_doctor_marked_for_review():
    first, second = readings((3, "high-risk"), (3, "low-risk"))
    overrule = Overrule(verdict="review", reason="not sure", author="", time="")
    assert assess([first.model_copy(update={"overrule": overrule}), second]).result == "review"


def test_an_unfamiliar_volume_asks_for_review_but_is_not_a_biopsy_site():
    unfamiliar = ExamVolume(
        scan=99, clock=3, taken="", finding=VolumeFinding(verdict="review", unfamiliar=True)
    )
    found = assess([*readings(*CLEAR), unfamiliar])
    assert (found.result, found.sites) == ("review", ())


def test_a_volume_lists_each_class_that_it_holds_but_no_stray_cell():
    cells = np.zeros((10, 7), int)  # MI
    cells[2:5, :3], cells[9, 6], cells[7, 2] = 2, 1, 3  # a cyst, a stray EP, one hot HSIL
    probabilities = np.eye(5, dtype="f")[cells]
    probabilities[0, :4] = 0.3, 0, 0, 0.1, 0.6  # cancer is the likeliest here, but not hot
    prediction = Prediction(probabilities, np.zeros(0), np.zeros(10, bool))
    settings = Settings()
    policy = VerdictPolicy(settings.classes, settings.risk_indices, settings.rule, None, 1)
    found = policy.finding(prediction)
    assert (found.classes, found.verdict, found.worst) == (("HSIL", "MI", "CY"), "review", (7, 2))


# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
VISIONS = {
    "usual": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("vision", VISIONS)
def test_sectors_differ_in_symbol_and_for_each_colour_vision_in_colour(vision):
    assert len({VERDICT_STYLES[status].symbol for status in STATUSES}) == len(STATUSES)
    fills = (
        np.array([getrgb(VERDICT_STYLES[s].fill) for s in STATUSES if VERDICT_STYLES[s].fill]) / 255
    )
    seen = rgb2lab((fills**2.2 @ np.transpose(VISIONS[vision])).clip(0, 1) ** (1 / 2.2))
    assert min(deltaE_cie76(a, b) for a, b in combinations(seen, 2)) > 15
