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


class SyntheticStudy:
    """30 patients with a scan of 12 patches each, of which the last 5 are test patients."""

    def __init__(self, folder, blur=0.4, frequencies=(0.2,) * 5):
        self.study = study = octcadx.Study.create(folder / "study")
        for n in range(30):
            write_scan(folder / f"{n}.tif", n, (3, 24, 32))
        lines = [f"{n}.tif,p{n},{'train' if n < 25 else 'test'}" for n in range(30)]
        octcadx.import_table(study, write_table(folder, "path,patient,split", *lines))
        rng, self.truth = np.random.default_rng(0), {}
        centres = np.hstack([rng.normal(0, 1, (5, 16)), np.zeros((5, WIDTH - 16))])
        for scan in study.scans.all():
            kinds = rng.choice(5, len(WINDOWS), p=frequencies)
            features = centres[kinds] + rng.normal(0, blur, (12, WIDTH)) + nuisance(rng, 12)
            drifts = nuisance(rng, 12) + rng.normal(0, blur, (12, WIDTH))
            arrays = np.int32(WINDOWS), np.float16(features), np.float16(drifts)
            FeatureCache(study).store(scan.digest, ScanFeatures(*arrays), np.zeros((3, 8, 8)), GRID)
            for cell, kind in zip(np.ndindex(GRID.shape), kinds, strict=True):
                self.truth[scan.id, *cell] = CLASSES[kind]
        self.learner = ActiveLearner(study)

    def label(self, patch_ids, answer=None, how="given"):
        answers = [
            LabelChange(p[0], GRID.window(*p[1:]), answer or self.truth[p]) for p in patch_ids
        ]
        self.study.labels.assign_many(answers, how)

    def follow_queue(self, count):
        for _ in range(count // 5):
            self.label([patch.patch_id for patch in self.learner.queue(5)])

    def accuracy(self):
        patches = [
            p for scan in range(1, 26) for p in self.learner.suggestions_for(scan).suggestions
        ]
        return np.mean([self.truth[patch.patch_id] == patch.suggestion for patch in patches])

    @property
    def training_patches(self):
        return [patch_id for patch_id in self.truth if patch_id[0] <= 25]


@pytest.fixture
def synthetic(tmp_path):
    return SyntheticStudy(tmp_path)


def test_the_live_models_scores_are_scikit_learns_with_and_without_each_patient(synthetic):
    synthetic.label(synthetic.training_patches[:70:2])
    model, table = synthetic.learner.live_model(), synthetic.learner.table
    every = np.arange(len(table))

    def refit(rows):
        targets = np.eye(5)[table.annotations["answer"][rows]] - 0.2
        fitted = KernelRidge(alpha=live_model.NOISE, kernel="rbf", gamma=0.5)
        return fitted.fit(table.vectors[rows], targets).predict(table.vectors)

    assert model.scores(every) == pytest.approx(refit(model.rows), abs=2e-3)
    held_out = model.held_out_scores(every)
    for patient in set(table.patient):
        others, own = model.rows[table.patient[model.rows] != patient], table.patient == patient
        assert held_out[own] == pytest.approx(refit(others)[own], abs=2e-3)


def test_the_embedding_ignores_the_directions_in_which_features_drift():
    rng = np.random.default_rng(1)
    tissue = np.hstack(
        [rng.normal(0, 1, (300, 8)) @ rng.normal(0, 1, (8, 16)), np.zeros((300, 80))]
    )
    first, second = (tissue + nuisance(rng, 300) for _ in range(2))

    def found_again(embedding):
        return np.mean(
            (embedding.transform(first) @ embedding.transform(second).T).argmax(axis=1)
            == range(300)
        )

    assert found_again(Embedding.fit(first, nuisance(rng, 300))) > 0.85
    assert found_again(Embedding.fit(first, np.empty((0, WIDTH)))) < 0.4


@pytest.mark.slow
def test_the_queue_finds_a_rare_class_sooner_than_chance_and_teaches_more(tmp_path):
    frequencies = (0.6, 0.2, 0.14, 0.03, 0.03)
    queued, drawn = (SyntheticStudy(tmp_path / name, frequencies=frequencies) for name in "ab")
    queued.follow_queue(20)
    drawn.label(drawn.training_patches[::15])
    assert {label.answer for label in queued.study.labels.all()} == set(CLASSES)
    assert 1 - queued.accuracy() < (1 - drawn.accuracy()) / 2
    assert len(queued.study.labels.all()) == 20  # no suggestion was stored


def test_the_queue_spreads_over_patients_and_ends_when_all_is_answered(synthetic):
    synthetic.label(synthetic.training_patches[:5], "unusable")
    skipped = synthetic.training_patches[5:9]
    patch_ids = [patch.patch_id for patch in synthetic.learner.queue(1000, skipped)]
    assert sorted(patch_ids) == synthetic.training_patches[9:]
    assert len({patch_id[0] for patch_id in patch_ids[:25]}) == 25
    synthetic.label(synthetic.training_patches[5:])
    assert synthetic.learner.queue(5) == []


@pytest.mark.slow
def test_asked_one_at_a_time_the_queue_does_not_come_straight_back_to_a_patient(synthetic):
    scans = []
    for _ in range(30):
        (patch,) = synthetic.learner.queue(1)
        synthetic.label([patch.patch_id])
        scans.append(patch.scan)
    assert all(len(set(scans[n : n + 5])) == 5 for n in range(26))


def test_the_queue_keeps_away_from_patches_like_those_labelled_unsure(synthetic):
    synthetic.truth = {
        patch_id: "unsure" if name == "EP" else name for patch_id, name in synthetic.truth.items()
    }
    synthetic.follow_queue(60)
    # A fifth of the patches, and those on which the model would stay most in doubt.
    assert sum(label.answer == "unsure" for label in synthetic.study.labels.all()) < 12


@pytest.mark.slow
def test_nothing_of_a_test_patient_is_offered_suggested_or_learnt(synthetic):
    synthetic.follow_queue(20)
    before = synthetic.learner.suggestions_for(1)
    synthetic.label([patch_id for patch_id in synthetic.truth if patch_id[0] > 25][::2], "CC")
    learner, patch_id = synthetic.learner, (26, 0, 1)
    assert (
        learner.suggestions_for(1),
        learner.suggestions_for(26).suggestions,
        learner.similar_to(patch_id, 9),
    ) == (
        before,
        [],
        [],
    )
    assert learner.atlas(patch_id, 2) == learner.atlas((27, 2, 1), 2)
    everywhere = [(-1, -1), (-1, 2), (2, 2), (2, -1)]
    offered = (
        learner.queue(999)
        + learner.similar_to((1, 0, 0), 999)
        + learner.inside_lasso(everywhere, 999)
    )
    offered += (
        learner.suggested_as("CC", 999) + learner.atlas(None, 999) + learner.doubtful_labels(999)
    )
    assert {patch.scan for patch in offered} == set(range(1, 26))

    synthetic.study.scans.correct(1, "p29", None)
    assert 1 not in {patch.scan for patch in learner.queue(999) + learner.atlas(None, 999)}
    assert learner.suggestions_for(2) == ActiveLearner(synthetic.study).suggestions_for(2)


@pytest.mark.slow
def test_the_learner_follows_labels_undo_and_redo_as_a_fresh_learner_would(synthetic):
    labels, patch_ids = synthetic.study.labels, synthetic.training_patches

    @given(
        st.one_of(
            st.sampled_from(["undo", "redo"]), st.sets(st.sampled_from(patch_ids), max_size=9)
        )
    )
    @settings(max_examples=15)
    def act(action):
        getattr(labels, action)() if isinstance(action, str) else synthetic.label(action)
        assert synthetic.learner.suggestions_for(3) == ActiveLearner(
            synthetic.study
        ).suggestions_for(3)
        assert synthetic.learner.suggestions_for(3).labels == len(labels.all())

    act()


def test_doubtful_labels_are_the_planted_mistakes_until_they_are_confirmed(synthetic):
    synthetic.label(synthetic.training_patches[::2])
    wrong = synthetic.training_patches[:120:30]
    for patch_id in wrong:
        synthetic.label([patch_id], "MI" if synthetic.truth[patch_id] != "MI" else "CC")
    disputed = synthetic.learner.doubtful_labels(99)
    assert {patch.patch_id: patch.suggestion for patch in disputed} == {
        p: synthetic.truth[p] for p in wrong
    }
    synthetic.label([disputed[0].patch_id], disputed[0].label, "confirmed")
    assert synthetic.learner.doubtful_labels(99) == disputed[1:]


def test_the_curve_follows_the_true_accuracy(tmp_path):
    hard = SyntheticStudy(tmp_path, blur=1.3)
    assert hard.learner.curve() == []
    hard.follow_queue(100)
    last = hard.learner.curve()[-1]
    cache, tested = FeatureCache(hard.study), hard.study.scans.all()[25:]
    features = np.vstack([cache.read(scan.digest).features for scan in tested])
    predicted = (
        hard.learner.live_model()
        .scores_at(hard.learner.table.embedding.transform(features))
        .argmax(axis=1)
    )
    accuracy = np.mean(np.take(CLASSES, predicted) == list(hard.truth.values())[300:])
    assert 0.5 < accuracy < 0.9
    assert last.labels == 100
    assert accuracy - 0.2 < last.accuracy < accuracy + 0.05  # the estimate errs on the low side


@pytest.mark.slow
def test_the_curve_shows_chance_for_shuffled_labels(synthetic):
    shuffled = np.random.default_rng(0).choice(CLASSES, 360)
    synthetic.truth = dict(zip(synthetic.truth, shuffled, strict=True))
    synthetic.follow_queue(100)
    assert synthetic.learner.curve()[-1].accuracy < 0.35


def test_the_curve_is_not_misled_by_labels_that_come_sorted_by_class(synthetic):
    synthetic.label(sorted(synthetic.training_patches[::3], key=synthetic.truth.get))
    assert synthetic.learner.curve()[-1].accuracy > 0.9


def test_the_gallery_shows_the_right_class(synthetic):
    synthetic.follow_queue(25)
    learner, truth, patch_id = synthetic.learner, synthetic.truth, (2, 1, 1)
    similar = learner.similar_to(patch_id, 20)
    assert {truth[patch.patch_id] for patch in similar} == {truth[patch_id]}
    assert patch_id not in [patch.patch_id for patch in similar]
    assert not any(patch.label for patch in similar)
    assert [truth[patch.patch_id] for patch in learner.suggested_as("CY", 20)] == ["CY"] * 20
    assert [patch.label for patch in learner.atlas(patch_id, 1)] == list(CLASSES)


@pytest.mark.slow
def test_the_lasso_gives_what_it_encloses_on_the_map(synthetic):
    synthetic.follow_queue(25)
    learner = synthetic.learner
    x, y = np.transpose([dot[:2] for dot in learner.map() if dot.answer == "EP"])
    (left, right), (top, bottom) = np.percentile(x, (15, 85)), np.percentile(y, (15, 85))
    inside = learner.inside_lasso([(left, top), (right, top), (right, bottom), (left, bottom)], 999)
    assert len(inside) > 15
    assert {synthetic.truth[patch.patch_id] for patch in inside} == {"EP"}


def test_past_the_limit_the_model_keeps_a_rare_class_and_every_patient(synthetic, monkeypatch):
    monkeypatch.setattr(live_model, "MAX_LABELS", 40)
    synthetic.label(synthetic.training_patches[:3], "CC")
    synthetic.label(synthetic.training_patches[3:], "MI")
    rows, table = synthetic.learner.live_model().rows, synthetic.learner.table
    assert np.bincount(table.annotations["answer"][rows]).tolist() == [37, 0, 0, 0, 3]
    assert len(set(table.patient[rows])) == 25


@given(st.lists(st.integers(0, 4), max_size=30))
def test_round_robin_takes_each_group_in_turn(groups):
    expected = sorted(range(len(groups)), key=lambda row: groups[:row].count(groups[row]))
    assert round_robin(np.arange(len(groups)), np.array(groups, int)).tolist() == expected


@pytest.mark.slow
def test_a_sample_of_a_large_study_has_each_class_that_was_labelled(synthetic, monkeypatch):
    monkeypatch.setattr("octcadx.labelling.patch_table._CANDIDATE_SCANS", 5)
    whole = synthetic.learner
    synthetic.follow_queue(40)
    whole.live_model()
    sampled = ActiveLearner(synthetic.study, sampled=True)
    assert len(sampled.queue(8)) == 8
    assert len(set(sampled.table.scan)) <= 10 < len(set(whole.table.scan))
    assert set(sampled.table.annotations["answer"]) == set(whole.table.annotations["answer"])
