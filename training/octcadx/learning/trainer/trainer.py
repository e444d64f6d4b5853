"""A run from start to finish: from a study's data and the starting weights to a stored model."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from tempfile import TemporaryFile
from typing import Any

from octcadx.diagnosis.frame_counts import usual_frames
from octcadx.errors import UserError, is_out_of_memory
from octcadx.language import tr
from octcadx.learning.data.dataset import TileDataset, TileFile, TileRecord
from octcadx.learning.data.extraction import TileExtractor
from octcadx.learning.distributed import DistributedContext
from octcadx.learning.hardware import OUT_OF_MEMORY, seeded
from octcadx.learning.networks.backbones import make_encoder
from octcadx.learning.networks.network import UNet
from octcadx.learning.networks.stored import appearance_tensors, load_stored, stored_encoder
from octcadx.learning.networks.weights import find_weights, identify_weights, pretrained_encoder
from octcadx.learning.pretext import pretext_task
from octcadx.learning.recipes.resolving import resolve, with_learning_rates
from octcadx.learning.tasks.base import TrainingTask, ValidationMetrics
from octcadx.learning.tasks.classification import ClassificationTask
from octcadx.learning.tasks.segmentation import SegmentationTask
from octcadx.learning.trainer.checkpoint import CheckpointFile, cpu_copies
from octcadx.learning.trainer.loop import TrainingLoop, validate
from octcadx.learning.trainer.reporting import ProgressReporter
from octcadx.progress import ProgressCallback, ProgressUpdate
from octcadx.runs.config import PretrainConfig
from octcadx.runs.planning import run_task_of
from octcadx.splits.leakage import groups_trained_on, patient_groups
from octcadx.splits.parent_model import parent_model
from octcadx.splits.training_set import (
    TrainingSet,
    TrainingTarget,
    class_counts,
    locked_training_set,
    validation_scans,
)
from octcadx.study.card import ModelCard
from octcadx.study.provenance import DataProvenance
from octcadx.study.runs import Run
from octcadx.study.scans import Scan
from octcadx.study.study import Study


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
        labelled = {scan: self.training_set.labelled[scan] for scan in tiles}
        readable: TrainingSet = replace(self.training_set, labelled=labelled)
        if readable.missing_data(settings):
            message = tr("Too few scans are readable to train a model. Check them, or add more.")
            raise UserError("\n".join([*notes, message]))
        held_out = self._validation_scans(labelled, tiles)
        trained_on = [scan for scan in tiles if scan not in held_out]
        counts = class_counts(labelled[scan] for scan in trained_on)
        classes = [name for name in settings.classes if counts[name]]
        training, validation = (
            TileDataset(
                file, [t for scan in scans for t in tiles[scan]], classes, self.recipe.batch
            )
            for scans in (trained_on, [scan for scan in tiles if scan in held_out])
        )

        task = self._task(training)
        split = [(scan.digest, scan in held_out) for scan in tiles]
        checkpoint = CheckpointFile(self.run.checkpoint, self.recipe, self.origin, split)
        epochs, metrics = self._train(task, training, validation, checkpoint)
        if self.distributed.rank:
            return
        card = self._card(task, trained_on, held_out, counts, training, epochs, metrics)
        notes += [readable.left_out] if readable.excluded else []
        weights = {name: t.numpy() for name, t in cpu_copies(task.network.state_dict()).items()}
        weights |= appearance_tensors(extractor.appearance())
        card = card.model_copy(update={"layout": card.layout_with(weights)})
        self.study.models.add(self.run, card, weights, "\n".join(notes))
        checkpoint.delete()

    def _validation_scans(
        self, strata: dict[Scan, list[TrainingTarget]], tiles: dict[Scan, list[TileRecord]]
    ) -> set[Scan]:
        if self.run_task == "segmentation":  # stratify by region, so a rare one is trained on
            strata = {
                scan: [TrainingTarget(f"region {n}") for record in records for n in record.regions]
                for scan, records in tiles.items()
            }
        groups = patient_groups(self.study)
        by_parent, *by_earlier_models = (
            groups_trained_on(self.study, provenance, groups)
            for provenance in (self.provenance, *self._earlier_models())
        )
        return validation_scans(self.study.settings, strata, groups, by_parent, by_earlier_models)

    def _earlier_models(self) -> list[DataProvenance]:
        """Return the data provenance of the models that this one will be compared with."""
        provenances = []
        for model in self.study.models.all():
            with suppress(UserError):  # a damaged model is never compared
                if model.id < self.run.id and model.card.task == self.run_task:
                    provenances.append(model.card.seen)
        return provenances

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

    def _task(self, training: TileDataset) -> TrainingTask[Any]:
        task: TrainingTask[Any]
        if isinstance(self.config, PretrainConfig):
            task = pretext_task(self.config.method, self.encoder, self.recipe)
        elif self.run_task == "segmentation":
            task = SegmentationTask(self.encoder, self.recipe, training)
        else:
            task = ClassificationTask(
                self.encoder, self.recipe, training, self.study.settings.high_risk_classes
            )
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

    def _train(
        self,
        task: TrainingTask[Any],
        training: TileDataset,
        validation: TileDataset,
        checkpoint: CheckpointFile,
    ) -> tuple[int, ValidationMetrics]:
        """Train the task, and return the number of epochs and the validation metrics."""
        if isinstance(task, ClassificationTask) and self.config.recipe == "quick":
            task.to(self.distributed.device).fit_head(training, self.progress)
            if not validation.records:
                return 0, {}
            return 0, validate(task, validation, validation.batches(0), self.distributed.device)
        loop = TrainingLoop(task, training, validation, self.distributed, self.config.memory)
        reporter = ProgressReporter(self.run, task, training, self.distributed, self.progress)
        metrics = loop.run(self.config.seed, checkpoint, reporter)
        return loop.schedule.end, metrics

    def _card(
        self,
        task: TrainingTask[Any],
        trained_on: list[Scan],
        held_out: set[Scan],
        counts: Counter[str],
        training: TileDataset,
        epochs: int,
        metrics: ValidationMetrics,
    ) -> ModelCard:
        settings, recipe, labelled = self.study.settings, self.recipe, self.training_set.labelled
        outputs: dict[str, Any] = {}
        if isinstance(task, ClassificationTask):
            classes = training.classes
            outputs = {
                "classes": classes,
                "high_risk": list(filter(settings.is_high_risk, classes)),
                "unlearnt": [name for name in settings.classes if name not in classes],
                "fitted_labels": counts,
                "validation_labels": class_counts(labelled[scan] for scan in held_out),
                "lesions": task.pop_lesion_counts(metrics),
            }
        elif isinstance(task, SegmentationTask):
            outputs = {"regions": task.regions, "fitted_labels": {"masks": counts.total()}}
        options = {name: value for name, value in asdict(recipe).items() if name != "published"}
        scans = [*trained_on, *held_out]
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
            fitted_tiles=len(training.records),
            validation_accuracy=metrics.pop("accuracy", None),
            temperature=metrics.pop("temperature", None),
            validation=metrics,
            frames=usual_frames([scan.frames for scan in scans]),
            seen=self.provenance.with_scans(scans, trained_on if outputs else []),
            **outputs,
        )
