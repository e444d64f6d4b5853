"""The live model, its queue and its gallery, on made-up features whose truth is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge

import octcadx
from octcadx.imaging.grid import PatchGrid
from octcadx.labelling import live_model
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.labelling.cache import FeatureCache, ScanFeatures
from octcadx.labelling.embedding import Embedding
from octcadx.labelling.round_robin import round_robin
from octcadx.study.labels import LabelChange
from support import write_scan, write_table

CLASSES = ("MI", "EP", "CY", "HSIL", "CC")
GRID = PatchGrid((0, 0, 0), (0, 100, 200, 300), 600, 600, np.zeros((3, 4), int))
WINDOWS = [GRID.window(*cell) for cell in np.ndindex(GRID.shape)]
WIDTH = 96


def nuisance(rng, count):
    """Larger than the differences between classes, but in other directions."""
    return np.hstack([np.zeros((count, WIDTH - 24)), rng.normal(0, 3, (count, 24))])


class MadeUp:
    """30 patients with a scan of 12 patches each, of which the last 5 are test patients."""

    def __init__(self, folder, blur=0.4, shares=(0.2,) * 5):
        self.study = study = octcadx.Study.create(folder / "study")
        for n in range(30):
            write_scan(folder / f"{n}.tif", n, (3, 24, 32))
        lines = [f"{n}.tif,p{n},{'train' if n < 25 else 'test'}" for n in range(30)]
        octcadx.import_table(study, write_table(folder, "path,patient,split", *lines))
        rng, self.truth = np.random.default_rng(0), {}
        centres = np.hstack([rng.normal(0, 1, (5, 16)), np.zeros((5, WIDTH - 16))])
        for scan in study.scans.all():
            kinds = rng.choice(5, len(WINDOWS), p=shares)
            features = centres[kinds] + rng.normal(0, blur, (12, WIDTH)) + nuisance(rng, 12)
            drifts = nuisance(rng, 12) + rng.normal(0, blur, (12, WIDTH))
            arrays = np.int32(WINDOWS), np.float16(features), np.float16(drifts)
            FeatureCache(study).store(scan.digest, ScanFeatures(*arrays), np.zeros((3, 8, 8)), GRID)
            for cell, kind in zip(np.ndindex(GRID.shape), kinds, strict=True):
                self.truth[scan.id, *cell] = CLASSES[kind]
        self.guide = ActiveLearner(study)

    def label(self, places, answer=None, how="given"):
        answers = [LabelChange(p[0], GRID.window(*p[1:]), answer or self.truth[p]) for p in places]
        self.study.labels.give_many(answers, how)

    def follow_queue(self, count):
        for _ in range(count // 5):
            self.label([patch.place for patch in self.guide.queue(5)])

    def accuracy(self):
        patches = [p for scan in range(1, 26) for p in self.guide.advice(scan).suggestions]
        return np.mean([self.truth[patch.place] == patch.suggestion for patch in patches])

    @property
    def training_places(self):
        return [place for place in self.truth if place[0] <= 25]


@pytest.fixture
def made(tmp_path):
    return MadeUp(tmp_path)


def test_its_scores_are_scikit_learns_with_and_without_each_patient(made):
    made.label(made.training_places[:70:2])
    model, table = made.guide.live_model(), made.guide.table
    every = np.arange(len(table))

    def refit(rows):
        targets = np.eye(5)[table.marks["answer"][rows]] - 0.2
        fitted = KernelRidge(alpha=live_model.NOISE, kernel="rbf", gamma=0.5)
        return fitted.fit(table.vectors[rows], targets).predict(table.vectors)

    assert model.scores(every) == pytest.approx(refit(model.rows), abs=2e-3)
    held_out = model.held_out_scores(every)
    for patient in set(table.patient):
        others, hers = model.rows[table.patient[model.rows] != patient], table.patient == patient
        assert held_out[hers] == pytest.approx(refit(others)[hers], abs=2e-3)


def test_the_space_ignores_the_directions_in_which_features_drift():
    rng = np.random.default_rng(1)
    tissue = np.hstack(
        [rng.normal(0, 1, (300, 8)) @ rng.normal(0, 1, (8, 16)), np.zeros((300, 80))]
    )
    first, second = (tissue + nuisance(rng, 300) for _ in range(2))

    def found_again(space):
        return np.mean((space.place(first) @ space.place(second).T).argmax(axis=1) == range(300))

    assert found_again(Embedding.fit(first, nuisance(rng, 300))) > 0.85
    assert found_again(Embedding.fit(first, np.empty((0, WIDTH)))) < 0.4


def test_the_queue_finds_a_rare_class_sooner_than_chance_and_teaches_more(tmp_path):
    shares = (0.6, 0.2, 0.14, 0.03, 0.03)
    queued, drawn = (MadeUp(tmp_path / name, shares=shares) for name in "ab")
    queued.follow_queue(20)
    drawn.label(drawn.training_places[::15])
    assert {label.answer for label in queued.study.labels.all()} == set(CLASSES)
    assert 1 - queued.accuracy() < (1 - drawn.accuracy()) / 2
    assert len(queued.study.labels.all()) == 20  # no suggestion was stored


def test_the_queue_spreads_over_patients_and_ends_when_all_is_answered(made):
    made.label(made.training_places[:5], "unusable")
    passed = made.training_places[5:9]
    places = [patch.place for patch in made.guide.queue(1000, passed)]
    assert sorted(places) == made.training_places[9:]
    assert len({place[0] for place in places[:25]}) == 25
    made.label(made.training_places[5:])
    assert made.guide.queue(5) == []


def test_asked_one_at_a_time_it_does_not_come_straight_back_to_a_patient(made):
    scans = []
    for _ in range(30):
        (patch,) = made.guide.queue(1)
        made.label([patch.place])
        scans.append(patch.scan)
    assert all(len(set(scans[n : n + 5])) == 5 for n in range(26))


def test_the_queue_keeps_away_from_what_she_could_not_call(made):
    made.truth = {place: "unsure" if name == "EP" else name for place, name in made.truth.items()}
    made.follow_queue(60)
    # A fifth of the patches, and those on which the model would stay most in doubt.
    assert sum(label.answer == "unsure" for label in made.study.labels.all()) < 12


def test_nothing_of_a_test_patient_is_offered_suggested_or_learnt(made):
    made.follow_queue(20)
    before = made.guide.advice(1)
    made.label([place for place in made.truth if place[0] > 25][::2], "CC")
    guide, place = made.guide, (26, 0, 1)
    assert (guide.advice(1), guide.advice(26).suggestions, guide.like(place, 9)) == (before, [], [])
    assert guide.atlas(place, 2) == guide.atlas((27, 2, 1), 2)
    everywhere = [(-1, -1), (-1, 2), (2, 2), (2, -1)]
    offered = guide.queue(999) + guide.like((1, 0, 0), 999) + guide.within(everywhere, 999)
    offered += guide.suggested_as("CC", 999) + guide.atlas(None, 999) + guide.doubtful(999)
    assert {patch.scan for patch in offered} == set(range(1, 26))

    made.study.scans.correct(1, "p29", None)
    assert 1 not in {patch.scan for patch in guide.queue(999) + guide.atlas(None, 999)}
    assert guide.advice(2) == ActiveLearner(made.study).advice(2)


def test_it_follows_labels_undo_and_redo_as_a_fresh_guide_would(made):
    labels, places = made.study.labels, made.training_places

    @given(
        st.one_of(st.sampled_from(["undo", "redo"]), st.sets(st.sampled_from(places), max_size=9))
    )
    @settings(max_examples=15)
    def act(action):
        getattr(labels, action)() if isinstance(action, str) else made.label(action)
        assert made.guide.advice(3) == ActiveLearner(made.study).advice(3)
        assert made.guide.advice(3).labels == len(labels.all())

    act()


def test_doubtful_labels_are_the_planted_mistakes_until_they_are_confirmed(made):
    made.label(made.training_places[::2])
    wrong = made.training_places[:120:30]
    for place in wrong:
        made.label([place], "MI" if made.truth[place] != "MI" else "CC")
    disputed = made.guide.doubtful(99)
    assert {patch.place: patch.suggestion for patch in disputed} == {
        p: made.truth[p] for p in wrong
    }
    made.label([disputed[0].place], disputed[0].label, "confirmed")
    assert made.guide.doubtful(99) == disputed[1:]


def test_the_curve_follows_the_true_accuracy_and_shows_chance_for_shuffled_labels(tmp_path):
    hard, shuffled = MadeUp(tmp_path / "a", blur=1.3), MadeUp(tmp_path / "b")
    assert hard.guide.curve() == []
    hard.follow_queue(100)
    last = hard.guide.curve()[-1]
    cache, tested = FeatureCache(hard.study), hard.study.scans.all()[25:]
    features = np.vstack([cache.read(scan.digest).features for scan in tested])
    called = (
        hard.guide.live_model().scores_at(hard.guide.table.space.place(features)).argmax(axis=1)
    )
    accuracy = np.mean(np.take(CLASSES, called) == list(hard.truth.values())[300:])
    assert 0.5 < accuracy < 0.9
    assert last.labels == 100
    assert accuracy - 0.2 < last.accuracy < accuracy + 0.05  # it errs on the low side
    shuffled.truth = dict(
        zip(shuffled.truth, np.random.default_rng(0).choice(CLASSES, 360), strict=True)
    )
    shuffled.follow_queue(100)
    assert shuffled.guide.curve()[-1].accuracy < 0.35


def test_the_curve_is_not_misled_by_labels_that_come_sorted_by_class(made):
    made.label(sorted(made.training_places[::3], key=made.truth.get))
    assert made.guide.curve()[-1].accuracy > 0.9


def test_the_gallery_shows_the_right_class_and_the_lasso_what_it_encloses(made):
    made.follow_queue(25)
    guide, place = made.guide, (2, 1, 1)
    alike = guide.like(place, 20)
    assert {made.truth[patch.place] for patch in alike} == {made.truth[place]}
    assert place not in [patch.place for patch in alike]
    assert not any(patch.label for patch in alike)
    assert [made.truth[patch.place] for patch in guide.suggested_as("CY", 20)] == ["CY"] * 20
    assert [patch.label for patch in guide.atlas(place, 1)] == list(CLASSES)
    x, y = np.transpose([dot[:2] for dot in guide.map() if dot.answer == "EP"])
    (left, right), (top, bottom) = np.percentile(x, (15, 85)), np.percentile(y, (15, 85))
    inside = guide.within([(left, top), (right, top), (right, bottom), (left, bottom)], 999)
    assert len(inside) > 15
    assert {made.truth[patch.place] for patch in inside} == {"EP"}


def test_past_the_limit_it_keeps_a_rare_class_and_every_patient(made, monkeypatch):
    monkeypatch.setattr(live_model, "MOST_LABELS", 40)
    made.label(made.training_places[:3], "CC")
    made.label(made.training_places[3:], "MI")
    rows, table = made.guide.live_model().rows, made.guide.table
    assert np.bincount(table.marks["answer"][rows]).tolist() == [37, 0, 0, 0, 3]
    assert len(set(table.patient[rows])) == 25


@given(st.lists(st.integers(0, 4), max_size=30))
def test_taking_turns_is_a_round_robin(groups):
    expected = sorted(range(len(groups)), key=lambda row: groups[:row].count(groups[row]))
    assert round_robin(np.arange(len(groups)), np.array(groups, int)).tolist() == expected


def test_a_sample_of_a_large_study_has_each_class_that_was_labelled(made, monkeypatch):
    monkeypatch.setattr("octcadx.labelling.patch_table._SCANS_TO_CHOOSE_FROM", 5)
    whole = made.guide
    made.follow_queue(40)
    whole.live_model()
    sampled = ActiveLearner(made.study, sampled=True)
    assert len(sampled.queue(8)) == 8
    assert len(set(sampled.table.scan)) <= 10 < len(set(whole.table.scan))
    assert set(sampled.table.marks["answer"]) == set(whole.table.marks["answer"])
