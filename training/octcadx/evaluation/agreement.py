"""The results of a reader study: each reader beside the model, and how well the readers agree."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from statistics import mean, median
from typing import cast

import numpy as np
from sklearn.metrics import cohen_kappa_score

from octcadx.diagnosis.rule import VotingRule
from octcadx.evaluation.bootstrap import bootstrap_intervals
from octcadx.evaluation.cases import ScoredCases
from octcadx.evaluation.metrics import PATCH_THRESHOLD, binary_metrics, confusion_counts, roc_points
from octcadx.evaluation.reader_study import BINARY_VERDICTS, ReaderStudy
from octcadx.evaluation.results import Metrics, ReaderMetrics, ReaderStudyReport
from octcadx.evaluation.tables import METRIC_TITLES
from octcadx.study.reader_studies import ReaderItem
from octcadx.study.scans import Scan


def reader_study_report(
    reader_study: ReaderStudy, scored: ScoredCases, rule: VotingRule, scans: Mapping[int, Scan]
) -> ReaderStudyReport:
    """An item that the model could not read counts as a negative answer of the model."""
    items, answers, consensus = reader_study.items, reader_study.answers, reader_study.consensus
    aliases = {reader: f"Reader {number}" for number, reader in enumerate(answers, 1)}
    readers: dict[str, ReaderMetrics] = {
        alias: {
            **_answer_metrics(reader_study, scored, answers[reader]),
            "median_seconds": median(reader_study.seconds[reader].values()),
        }
        for reader, alias in aliases.items()
    }
    by_model = [_model_answer(item, scans[item.scan], scored, rule) for item in items]

    def model_metrics(indices: Collection[int]) -> Metrics:
        chosen, scores = {i: by_model[i][0] for i in indices}, [by_model[i][1] for i in indices]
        return _answer_metrics(reader_study, scored, chosen, scores)

    return {
        "name": reader_study.name,
        "level": reader_study.level,
        "items": len(items),
        "choices": list(reader_study.choices),
        "readers": readers,
        "average": _average([r for r in readers.values() if r["count"] == len(items)]),
        "consensus": _answer_metrics(reader_study, scored, consensus) if consensus else None,
        "unsettled": len(set(reader_study.disputed) - reader_study.adjudicated.keys()),
        "model": model_metrics(range(len(items))),
        "model_on_consensus": model_metrics(consensus) if 0 < len(consensus) < len(items) else None,
        "kappa": [
            {"readers": [aliases[a], aliases[b]], "kappa": _cohen_kappa(answers[a], answers[b])}
            for a, b in combinations(answers, 2)
        ],
        "fleiss_kappa": fleiss_kappa(_votes_on_common_items(reader_study)),
    }


def _answer_metrics(
    reader_study: ReaderStudy,
    scored: ScoredCases,
    answers: Mapping[int, str],
    scores: Sequence[float] | None = None,
) -> Metrics:
    """Compare answers, by item index, with the reference. Only the model has `scores`."""
    choices, are_patches = reader_study.choices, reader_study.level == "patches"
    high_risk = scored.settings.high_risk_classes if are_patches else ["high-risk"]
    items = [reader_study.items[index] for index in answers]
    pairs = list(zip((item.reference for item in items), answers.values(), strict=True))
    high = [reference in high_risk for reference, _ in pairs]
    predicted = [answer in high_risk for _, answer in pairs]
    if scores and are_patches:
        predicted = [score >= PATCH_THRESHOLD for score in scores]
    correct = [reference == answer for reference, answer in pairs]
    patients = [scored.groups[item.scan] for item in items]
    bootstrap = bootstrap_intervals(patients, high, predicted, scores or predicted, correct)
    indices = [[choices.index(choice) for choice in pair] for pair in pairs if pair[1]]
    true_classes, given_classes = np.reshape(indices, (-1, 2)).T
    return {
        **binary_metrics(high, predicted, scores, sum(correct) if are_patches else None),
        "bootstrap": bootstrap | ({} if scores else {"auc": None}),
        "confusion": confusion_counts(true_classes, given_classes, len(choices)).tolist(),
        "roc": roc_points(high, scores) if scores else None,
    }


def fleiss_kappa(votes: np.ndarray) -> float | None:
    """`votes` has shape (items, choices), with the same number of readers for each item."""
    readers = votes.sum(axis=1).max(initial=0)
    if readers < 2:
        return None
    observed = ((votes * (votes - 1)).sum(axis=1) / (readers * (readers - 1))).mean()
    by_chance = ((votes.sum(axis=0) / votes.sum()) ** 2).sum()
    return float((observed - by_chance) / (1 - by_chance)) if by_chance < 1 else None


def _votes_on_common_items(reader_study: ReaderStudy) -> np.ndarray:
    choices, readers = reader_study.choices, len(reader_study.answers)
    all_votes = map(reader_study.votes, range(len(reader_study.items)))
    rows = [[votes[c] for c in choices] for votes in all_votes if votes.total() == readers]
    return np.reshape(rows, (-1, len(choices)))


def _cohen_kappa(first: Mapping[int, str], second: Mapping[int, str]) -> float | None:
    common = sorted(first.keys() & second.keys())
    a, b = ([answers[item] for item in common] for answers in (first, second))
    return float(cohen_kappa_score(a, b)) if len({*a, *b}) > 1 else None


def _average(readers: Sequence[Metrics]) -> Metrics | None:
    if len(readers) < 2:
        return None
    means = {}
    for name in (name for name in METRIC_TITLES if name in readers[0]["intervals"]):
        values = [value for reader in readers if (value := reader[name]) is not None]
        means[name] = mean(values) if len(values) == len(readers) else None
    return cast(Metrics, {**means, "count": readers[0]["count"], "roc": None})


def _model_answer(
    item: ReaderItem, scan: Scan, scored: ScoredCases, rule: VotingRule
) -> tuple[str, float]:
    """Return the model's answer and score. The answer is empty for an unreadable patch."""
    if item.window is None:
        return BINARY_VERDICTS[scored.verdict(scan, rule) == "high-risk"], rule.score(
            scored.risk(scan)
        )
    settings, probabilities = scored.settings, scored.probabilities(scan, item.window)
    if np.isnan(probabilities).any():
        return "", 0
    risk = float(probabilities[settings.risk_indices].sum())
    return settings.classes[probabilities.argmax()], risk
