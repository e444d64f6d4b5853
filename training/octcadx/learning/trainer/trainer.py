"""A run from start to finish: from a study's data and the starting weights to a stored model."""

from collections.abc import Container
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, replace
from functools import lru_cache
from importlib.metadata import version
from tempfile import TemporaryFile
from typing import Any

from octcadx.diagnosis.frame_counts import usual_frames
from octcadx.errors import UserError, is_out_of_memory
from octcadx.imaging.threads import prefetch
from octcadx.language import tr, tr_noop
from octcadx.learning.data.dataset import TileDataset, TileFile, TileRecord
from octcadx.learning.data.extraction import TileExtractor
from octcadx.learning.distributed import DistributedContext
from octcadx.learning.hardware import OUT_OF_MEMORY, seeded
from octcadx.learning.inference.scorer import Scorer
from octcadx.learning.networks.backbones import fixed_size, make_encoder
from octcadx.learning.networks.network import UNet
from octcadx.learning.networks.stored import (
    ModelInMemory,
    appearance_tensors,
    join_members,
    load_stored,
    stored_encoder,
)
from octcadx.learning.networks.weights import find_weights, identify_weights, pretrained_encoder
from octcadx.learning.pretext import pretext_task
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.recipes.resolving import resolve, with_learning_rates
from octcadx.learning.tasks.base import TrainingTask
from octcadx.learning.tasks.classification import ClassificationTask
from octcadx.learning.tasks.segmentation import SegmentationTask
from octcadx.learning.trainer.checkpoint import CheckpointFile
from octcadx.learning.trainer.fitting import FittedNetworks, Fold, fit_ensemble, fit_one, weights_of
from octcadx.learning.trainer.stages import StageRunner, planned_steps
from octcadx.progress import ProgressCallback, ProgressUpdate, track_progress
from octcadx.runs.config import PretrainConfig
from octcadx.runs.planning import run_task_of
from octcadx.splits.leakage import PatientGroups, groups_trained_on, patient_groups
from octcadx.splits.out_of_fold import unbiased_scans
from octcadx.splits.parent_model import parent_model
from octcadx.splits.training_set import (
    TargetsByScan,
    TrainingSet,
    TrainingTarget,
    class_counts,
    locked_training_set,
)
from octcadx.splits.validation import can_calibrate, validation_folds, validation_scans
from octcadx.study.card import ModelCard
from octcadx.study.models import Weights
from octcadx.study.out_of_fold import HeldOutPrediction, OutOfFold
from octcadx.study.provenance import DataProvenance
from octcadx.study.runs import Run
from octcadx.study.scans import Scan
from octcadx.study.settings import UNUSABLE
from octcadx.study.study import Study

# Batch norm's running statistics take about this many steps to forget the pretrained ones.
_NORM_STEPS = 30


def train_run(
    study: Study, run: Run, progress: ProgressCallback, by_torchrun: bool = False
) -> None:
    """Perform a run. Each of its processes calls this, and the first one stores the model."""
    # In the run's folder, because the system's temporary folder may be in memory.
    with TemporaryFile(dir=run.folder) as scratch, seeded(run.config.seed):
        try:
            Trainer(study, run, progress, by_torchrun).fit(TileFile(scratch))
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise UserError(tr(OUT_OF_MEMORY)) from error
            raise


class Trainer:
    """Chooses a run's recipe, data and starting weights, and then trains and stores its model."""

    def __init__(
        self, study: Study, run: Run, progress: ProgressCallback, by_torchrun: bool
    ) -> None:
        self.study, self.run, self.config, self.progress = study, run, run.config, progress
        self.parent = parent_model(study, run.config)
        parent_card = self.parent.card if self.parent else None
        self.provenance = parent_card.seen if parent_card else DataProvenance.empty()
        self.origin = parent_card.start_weights if parent_card else None
        self.run_task = run_task_of(run.config, parent_card)
        self.recipe = resolve(run.config, parent_card, study.settings)
        self.distributed = DistributedContext(run.config, by_torchrun)
        with self.distributed.fabric.rank_zero_first():
            self.training_set = locked_training_set(study, run, self.run_task, progress)
            self.encoder = self._starting_encoder()
        self.recipe = with_learning_rates(self.encoder, self.recipe, run.config, parent_card)

    def fit(self, file: TileFile) -> None:
        """Extract the tiles into `file`, train on them, and store the model."""
        settings = self.study.settings
        extractor = TileExtractor(self.study, self.training_set, self.recipe)
        tiles, notes = extractor.extract_all(file, self.progress)
        labelled = {scan: x for scan, x in self.training_set.labelled.items() if scan in tiles}
        readable: TrainingSet = replace(self.training_set, labelled=labelled)
        if readable.missing_data(settings):
            message = tr("Too few scans are readable to train a model. Check them, or add more.")
            raise UserError("\n".join([*notes, message]))
        groups = patient_groups(self.study)
        groups_by_fold = self._validation_groups(labelled, tiles, groups)
        fold_of = {
            scan: number
            for scan in self.study.scans.all()
            for number, fold in enumerate(groups_by_fold)
            if groups.get(scan.id) in fold
        }
        answers = [name for name in settings.classes if name in class_counts(labelled.values())]
        answers += [UNUSABLE] if extractor.has_unusable else []

        def tiles_of(number: int, validation: bool) -> TileDataset:
            scans = (scan for scan in tiles if (fold_of.get(scan) == number) == validation)
            records = [record for scan in scans for record in tiles[scan]]
            return TileDataset(file, records, answers, self.recipe.batch)

        folds = [Fold(tiles_of(n, False), tiles_of(n, True)) for n in range(len(groups_by_fold))]
        split = [(s.digest, fold_of.get(s) if len(folds) > 1 else s in fold_of) for s in tiles]
        checkpoint = CheckpointFile(self.run.checkpoint, self.recipe, self.origin, split)
        fitted = self._train(folds, checkpoint)
        if self.distributed.rank:
            return
        validated_on = class_counts(x for scan, x in labelled.items() if scan in fold_of)
        if len(folds) > 1 and not can_calibrate(settings, validated_on):
            fitted = fitted._replace(metrics={})
        notes += self._validation_notes(len(folds), bool(fitted.metrics))
        card = self._card(fitted, tiles, fold_of.keys(), extractor)
        appearance = appearance_tensors(extractor.appearance())
        out_of_fold = self._out_of_fold(
            card, [w | appearance for w in fitted.fold_networks], fold_of
        )
        weights = join_members(fitted.members) | appearance
        card = card.model_copy(update={"layout": card.layout_with(weights)})
        notes += [readable.left_out] if readable.excluded else []
        self.study.models.add(self.run, card, weights, "\n".join(notes), out_of_fold)
        checkpoint.delete()

    def _validation_groups(
        self, strata: TargetsByScan, tiles: dict[Scan, list[TileRecord]], groups: PatientGroups
    ) -> list[set[str]]:
        """Return the groups of patients that each of the run's networks holds out."""
        if self.run_task == "segmentation":  # stratify by region, so a rare one is trained on
            strata = {
                scan: [TrainingTarget(f"region {n}") for record in records for n in record.regions]
                for scan, records in tiles.items()
            }
        by_parent = groups_trained_on(self.study, self.provenance, groups)
        if self.recipe.folds > 1:
            return validation_folds(strata, groups, self.recipe.folds, by_parent)
        earlier = []  # these models will be compared with the new one
        for model in self.study.models.all():
            with suppress(UserError):  # a damaged model is never compared
                if model.id < self.run.id and model.card.task == self.run_task:
                    earlier.append(unbiased_scans(self.study, model, groups).excluded_groups)
        scans = validation_scans(self.study.settings, strata, groups, by_parent, earlier)
        return [{groups[scan.id] for scan in scans}]

    def _validation_notes(self, folds: int, validated: bool) -> list[str]:
        notes = []
        if self.parent and self.parent.card.role == "verdict" and not validated:
            message = tr_noop(
                "This model could not be validated, because '{parent}' was already trained on "
                "too many of the patients. Label more patients, or start from pretrained weights."
            )
            notes.append(tr(message, parent=self.parent.name))
        if folds < self.recipe.folds:
            message = tr_noop("There were enough patients for only {count} of {total} networks.")
            notes.append(tr(message, count=folds, total=self.recipe.folds))
        return notes

    def _out_of_fold(
        self, card: ModelCard, networks: list[Weights], fold_of: dict[Scan, int]
    ) -> OutOfFold:
        """Score every scan of the held-out patients, for tuning and for comparing models."""
        study, predictions = self.study, {}
        single = card.model_copy(update={"members": 1})

        @lru_cache(1)
        def scorer(fold: int) -> Scorer:
            member = ModelInMemory(self.run.folder, single, networks[fold])
            return Scorer(member, study.settings.classes, self.distributed.device.type)

        scans = sorted(fold_of, key=fold_of.__getitem__) if networks else []
        tracked = track_progress(scans, tr("Scoring"), self.progress) if scans else ()
        for scan, future in zip(tracked, prefetch(study.scans.read, scans), strict=True):
            with suppress(UserError):  # a scan that cannot be read cannot validate
                volume, fold = future.result(), fold_of[scan]
                prediction = scorer(fold).predict(volume, study.settings.grid(volume))
                predictions[scan.digest] = HeldOutPrediction(fold, prediction.without_cam())
        return predictions

    def _starting_encoder(self) -> Any:
        backbone, spec = self.recipe.backbone, self.recipe.input
        if self.parent:
            return stored_encoder(self.parent.weights, self.parent.card, self.parent.read_weights())
        if not self.recipe.published:
            return make_encoder(backbone, spec)
        self.progress(ProgressUpdate(tr("Loading pretrained weights"), 0, 1))
        file = find_weights(backbone, self.config.weights)
        self.progress(ProgressUpdate(tr("Loading pretrained weights"), 1, 1))
        self.origin = identify_weights(backbone, file)
        return pretrained_encoder(backbone, spec, file)

    def _task(self, recipe: Recipe, training: TileDataset) -> TrainingTask[Any]:
        task: TrainingTask[Any]
        encoder = deepcopy(self.encoder) if recipe.folds > 1 or recipe.final_fit else self.encoder
        if isinstance(self.config, PretrainConfig):
            task = pretext_task(self.config.method, encoder, recipe)
        elif self.run_task == "segmentation":
            task = SegmentationTask(encoder, recipe, training)
        else:
            high_risk = self.study.settings.high_risk_classes
            task = ClassificationTask(encoder, recipe, training, high_risk)
        if len(training.records) < task.min_tiles:
            raise UserError(
                tr(
                    "This method needs at least two training "
                    "patches, and there is only one. Add more scans."
                )
            )
        if self.parent:
            keep_decoder = self.parent.card.has_decoder and isinstance(task.network, UNet)
            parts = ("encoder", "decoder") if keep_decoder else ("encoder",)
            load_stored(task.network, self.parent, self.parent.read_weights(), parts)
        return task

    def _train(self, folds: list[Fold], checkpoint: CheckpointFile) -> FittedNetworks:
        if self.recipe.variation and planned_steps(self.recipe, folds[0].training) < _NORM_STEPS:
            self.recipe = replace(self.recipe, remeasures_norm=True)
        stages = StageRunner(self.run, self.distributed, checkpoint, self.progress)
        if len(folds) > 1:
            return fit_ensemble(self.recipe, folds, self._task, stages)
        if self.config.recipe != "quick":
            return fit_one(self.recipe, folds[0], self._task, stages)
        training, validation = folds[0]
        task = self._task(self.recipe, training).to(self.distributed.device)
        assert isinstance(task, ClassificationTask)
        task.fit_head(training, self.progress)
        metrics = task.metrics(*task.logits_of(validation)) if validation.records else {}
        return FittedNetworks(task, [weights_of(task)], [], 0, metrics)

    def _card(
        self,
        fitted: FittedNetworks,
        tiles: dict[Scan, list[TileRecord]],
        held_out: Container[Scan],
        extractor: TileExtractor,
    ) -> ModelCard:
        settings, recipe, labelled = self.study.settings, self.recipe, self.training_set.labelled
        task, members, _, epochs, metrics = fitted
        scans = list(tiles)
        trained_on = [scan for scan in scans if fitted.fold_networks or scan not in held_out]
        counts = class_counts(labelled.get(scan, []) for scan in trained_on)
        outputs: dict[str, Any] = {}
        if isinstance(task, ClassificationTask):
            classes = [name for name in settings.classes if counts[name]]
            outputs = {
                "classes": classes,
                "high_risk": list(filter(settings.is_high_risk, classes)),
                "unlearnt": [name for name in settings.classes if name not in classes],
                "detects_unusable": extractor.has_unusable,
                "pooling_sharpness": recipe.pooling_sharpness,
                "members": len(members),
                "fitted_labels": counts,
                "validation_labels": class_counts(
                    labelled.get(scan, []) for scan in scans if scan in held_out
                ),
                "lesions": task.pop_lesion_counts(metrics),
            }
        elif isinstance(task, SegmentationTask):
            outputs = {"regions": task.regions, "fitted_labels": {"masks": counts.total()}}
        options = {name: value for name, value in asdict(recipe).items() if name != "published"}
        synthetic_parent = self.parent is not None and self.parent.card.synthetic
        return ModelCard(
            task=getattr(self.config, "method", self.run_task),
            backbone=recipe.backbone,
            dimensions=recipe.dimensions,
            has_decoder=isinstance(task.network, UNet),
            input_kind=recipe.input.kind,
            scaling=recipe.input.scaling,
            input_size=recipe.input.size,
            crop_first=recipe.input.crop_first,
            has_fixed_size=fixed_size(recipe.backbone) is not None,
            window_size=extractor.window_size,
            parent=self.config.parent,
            published=bool(self.origin.source) if self.origin else recipe.published,
            start_weights=self.origin,
            recipe=self.config.recipe,
            settings={} if self.config.recipe == "quick" else options,
            epochs=epochs,
            seed=self.config.seed,
            device=self.distributed.device.type,
            versions={name: version(name) for name in ("napari-octcadx", "torch", "timm")},
            synthetic=synthetic_parent or any(scan.synthetic for scan in scans),
            fitted_tiles=sum(len(tiles[scan]) for scan in trained_on),
            validation_accuracy=metrics.pop("accuracy", None),
            temperature=metrics.pop("temperature", None),
            validation=metrics,
            frames=usual_frames([scan.frames for scan in scans]),
            seen=self.provenance.with_scans(scans, trained_on if outputs else []),
            **outputs,
        )
