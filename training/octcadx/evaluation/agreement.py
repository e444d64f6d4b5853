"""A reader study's figures: each reader beside the model, and how far the readers agree."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from statistics import mean, median
from typing import Any

import numpy as np
from sklearn.metrics import cohen_kappa_score

from octcadx.diagnosis.rule import VotingRule
from octcadx.evaluation import metrics
from octcadx.evaluation.bootstrap import bootstrap_intervals
from octcadx.evaluation.cases import ScoredCases
from octcadx.evaluation.reader_study import TWO_WAY, ReaderStudy
from octcadx.study.scans import Scan


def reader_metrics(
    reading: ReaderStudy, scored: ScoredCases, rule: VotingRule, scans: Mapping[int, Scan]
) -> dict[str, Any]:
    """Readers are numbered. An item that the model could not read counts as its negative."""
    settings, patches = scored.settings, reading.level == "patches"
    risky = {
        x for x in reading.choices if (settings.is_high_risk(x) if patches else x == TWO_WAY[1])
    }

    def row(answers: Mapping[int, str], scores: Sequence[float] | None = None) -> dict[str, Any]:
        items = [reading.items[item] for item in answers]
        pairs = list(zip((item.reference for item in items), answers.values(), strict=True))
        high, called = ([answer in risky for answer in side] for side in zip(*pairs, strict=True))
        if scores and patches:
            called = [score >= metrics.PATCH_THRESHOLD for score in scores]
        right = [truth == answer for truth, answer in pairs]
        owners = [scored.groups[item.scan] for item in items]
        drawn = bootstrap_intervals(owners, high, called, scores or called, right)
        places = ([reading.choices.index(x) for x in pair] for pair in pairs if pair[1])
        truths, calls = np.reshape(list(places), (-1, 2)).T
        return metrics.binary_metrics(high, called, scores, sum(right) if patches else None) | {
            "bootstrap": drawn | ({} if scores else {"auc": None}),
            "confusion": metrics.confusion_counts(truths, calls, len(reading.choices)).tolist(),
            "roc": metrics.roc_points(high, scores) if scores else None,
        }

    numbers = {reader: f"Reader {number}" for number, reader in enumerate(reading.answers, 1)}
    readers = {
        numbers[reader]: row(hers) | {"median_seconds": median(reading.seconds[reader].values())}
        for reader, hers in reading.answers.items()
    }
    finished = [one for one in readers.values() if one["count"] == len(reading.items)]
    said = [_model_answer(reading, item, scored, rule, scans) for item in range(len(reading.items))]

    def model_on(items: Collection[int]) -> dict[str, Any]:
        return row({item: said[item][0] for item in items}, [said[item][1] for item in items])

    consensus, pairs = reading.consensus, combinations(reading.answers.items(), 2)
    return {
        "name": reading.name,
        "level": reading.level,
        "items": len(reading.items),
        "choices": list(reading.choices),
        "readers": readers,
        "average": _average(finished),
        "consensus": row(consensus) if consensus else None,
        "unsettled": len(set(reading.disputed) - reading.settled.keys()),
        "model": model_on(range(len(said))),
        "model_on_consensus": model_on(consensus) if 0 < len(consensus) < len(said) else None,
        "kappa": [
            {"readers": [numbers[a], numbers[b]], "kappa": _kappa(hers, theirs)}
            for (a, hers), (b, theirs) in pairs
        ],
        "fleiss_kappa": _fleiss_of(reading),
    }


def fleiss_kappa(votes: np.ndarray) -> float | None:
    """For (items, choices) counts, with the same number of readers for each item."""
    readers = votes.sum(axis=1).max(initial=0)
    if readers < 2:
        return None
    found = ((votes * (votes - 1)).sum(axis=1) / (readers * (readers - 1))).mean()
    by_chance = ((votes.sum(axis=0) / votes.sum()) ** 2).sum()
    return float((found - by_chance) / (1 - by_chance)) if by_chance < 1 else None


def _fleiss_of(reading: ReaderStudy) -> float | None:
    """Over the items that all have read."""
    votes = (reading.votes(item) for item in range(len(reading.items)))
    rows = [[v[x] for x in reading.choices] for v in votes if v.total() == len(reading.answers)]
    return fleiss_kappa(np.reshape(rows, (-1, len(reading.choices))))


def _kappa(one: Mapping[int, str], other: Mapping[int, str]) -> float | None:
    shared = sorted(one.keys() & other.keys())
    sides = [[answers[item] for item in shared] for answers in (one, other)]
    return float(cohen_kappa_score(*sides)) if len({*sides[0], *sides[1]}) > 1 else None


def _average(readers: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Of those who have finished."""
    if len(readers) < 2:
        return None
    columns = {name: [one[name] for one in readers] for name in readers[0]["intervals"]}
    means = {name: None if None in some else mean(some) for name, some in columns.items()}
    return means | {"count": readers[0]["count"], "roc": None}


def _model_answer(
    reading: ReaderStudy,
    place: int,
    scored: ScoredCases,
    rule: VotingRule,
    scans: Mapping[int, Scan],
) -> tuple[str, float]:
    """With its score. The answer is empty for a patch that it could not read."""
    settings, (number, window, _) = scored.settings, reading.items[place]
    scan = scans[number]
    if window is None:
        return TWO_WAY[scored.verdict(scan, rule) == "high-risk"], rule.score(scored.risk(scan))
    known = scored.predictions.get(scan)
    shares = known.probabilities[settings.cell_of(window)] if known else np.array([np.nan])
    if np.isnan(shares).any():
        return "", 0
    return settings.classes[shares.argmax()], float(shares[settings.risk_indices].sum())
