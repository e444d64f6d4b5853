"""A run from end to end: from a study's data and starting weights to a stored model."""

import hashlib
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from tempfile import TemporaryFile
from typing import Any

from octcadx.diagnosis.frame_counts import usual_frames
from octcadx.errors import UserError, is_out_of_memory
from octcadx.language import tr
from octcadx.learning.data.dataset import TileDataset, TileFile
from octcadx.learning.data.extraction import TileExtractor
from octcadx.learning.distributed import DistributedContext
from octcadx.learning.hardware import NO_ROOM, seeded
from octcadx.learning.networks.backbones import make_encoder
from octcadx.learning.networks.network import UNet
from octcadx.learning.networks.stored import appearance_tensors, load_stored, stored_encoder
from octcadx.learning.networks.weights import find_weights, origin_of, pretrained_encoder
from octcadx.learning.pretext import PRETEXTS
from octcadx.learning.recipes.resolving import resolve, suited_to
from octcadx.learning.tasks.base import TrainingTask, ValidationMetrics
from octcadx.learning.tasks.classification import ClassificationTask
from octcadx.learning.tasks.segmentation import SegmentationTask
from octcadx.learning.trainer.checkpoint import Checkpoint, on_cpu
from octcadx.learning.trainer.loop import TrainingLoop, validate
from octcadx.learning.trainer.reporting import ProgressReporter
from octcadx.progress import ProgressCallback, ProgressUpdate
from octcadx.runs.config import PretrainConfig
from octcadx.splits.leakage import groups_trained_on, patient_groups
from octcadx.splits.run_planning import parent_of, run_task_of
from octcadx.splits.training_set import (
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
    """Each process of a run calls this, and the first of them stores the model."""
    # Beside the run, since the system's temporary folder may be held in memory.
    with TemporaryFile(dir=run.folder) as scratch, seeded(run.config.seed):
        try:
            Trainer(study, run, progress, by_torchrun).carry_out(TileFile(scratch))
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise UserError(tr(NO_ROOM)) from error
            raise


class Trainer:
    def __init__(
        self, study: Study, run: Run, progress: ProgressCallback, by_torchrun: bool
    ) -> None:
        self.study, self.run, self.config, self.progress = study, run, run.config, progress
        self.parent = parent_of(study, run.config)
        inherited = self.parent.card if self.parent else None
        self.seen = inherited.seen if inherited else DataProvenance.nothing()
        self.origin = inherited.start_weights if inherited else None
        self.work = run_task_of(run.config, inherited)
        self.recipe = resolve(run.config, inherited, study.settings)
        self.team = DistributedContext(run.config, by_torchrun)
        with self.team.fabric.rank_zero_first():
            self.chosen = locked_training_set(study, run, self.work, progress)
            self.encoder = self._starting_encoder()
        self.recipe = suited_to(self.encoder, self.recipe, run.config, inherited)

    def carry_out(self, file: TileFile) -> None:
        settings = self.study.settings
        cutter = TileExtractor(self.study, self.chosen, self.recipe)
        tiles, notes = cutter.cut_all(file, self.progress)
        read = replace(self.chosen, labelled={scan: self.chosen.labelled[scan] for scan in tiles})
        if read.lacking(settings):
            raise UserError(
                "\n".join([*notes, tr("Too little that is readable remains to train on.")])
            )
        strata = read.labelled
        if self.work == "segmentation":  # a rare region must stay among those fitted
            strata = {
                scan: [
                    TrainingTarget(f"region {n}") for example in examples for n in example.regions
                ]
                for scan, examples in tiles.items()
            }
        groups = patient_groups(self.study)
        spent, *rivals = (
            groups_trained_on(self.study, seen, groups)
            for seen in (self.seen, *self._earlier_models())
        )
        held = validation_scans(settings, strata, groups, spent, rivals)
        fitted = [scan for scan in tiles if scan not in held]
        counts = class_counts(read.labelled[scan] for scan in fitted)
        classes = [name for name in settings.classes if counts[name]]
        fitting, validation = (
            TileDataset(
                file, [e for scan in scans for e in tiles[scan]], classes, self.recipe.batch
            )
            for scans in (fitted, [scan for scan in tiles if scan in held])
        )

        task = self._task(fitting)
        identity = (
            f"{self.recipe}{self.origin or ''}{[(scan.digest, scan in held) for scan in tiles]}"
        )
        checkpoint = Checkpoint(self.run.checkpoint, hashlib.sha256(identity.encode()).hexdigest())
        epochs, figures = self._train(task, fitting, validation, checkpoint)
        if self.team.rank:
            return
        card = self._card(task, fitted, held, counts, fitting, epochs, figures)
        notes += [read.left_out] if read.doubtful else []
        weights = {name: one.numpy() for name, one in on_cpu(task.network.state_dict()).items()}
        weights |= appearance_tensors(cutter.appearance())
        card = card.model_copy(update={"layout": card.layout_with(weights)})
        self.study.models.add(self.run, card, weights, "\n".join(notes))
        checkpoint.delete()

    def _earlier_models(self) -> list[DataProvenance]:
        """What the models that this one will be compared with have seen."""
        seen = []
        for model in self.study.models.all():
            with suppress(UserError):  # a damaged one is compared with nothing
                if model.id < self.run.id and model.card.task == self.work:
                    seen.append(model.card.seen)
        return seen

    def _starting_encoder(self) -> Any:
        backbone, form = self.recipe.backbone, self.recipe.input
        if self.parent:
            return stored_encoder(self.parent.weights, self.parent.card, self.parent.read_weights())
        if not self.recipe.published:
            return make_encoder(backbone, form)
        self.progress(ProgressUpdate(tr("Fetching published weights"), 0, 1))
        file = find_weights(backbone, self.config.weights)
        self.progress(ProgressUpdate(tr("Fetching published weights"), 1, 1))
        self.origin = origin_of(backbone, file)
        return pretrained_encoder(backbone, form, file)

    def _task(self, fitting: TileDataset) -> TrainingTask[Any]:
        task: TrainingTask[Any]
        if isinstance(self.config, PretrainConfig):
            task = PRETEXTS[self.config.method](self.encoder, self.recipe)
        elif self.work == "segmentation":
            task = SegmentationTask(self.encoder, self.recipe, fitting)
        else:
            task = ClassificationTask(
                self.encoder, self.recipe, fitting, self.study.settings.high_risk_classes
            )
        if len(fitting.all) < task.fewest_tiles:
            raise UserError(tr("This method compares patches, and there is only one. Add scans."))
        if self.parent:
            both = self.parent.card.has_decoder and isinstance(task.network, UNet)
            parts = ("encoder", "decoder") if both else ("encoder",)
            load_stored(task.network, self.parent, self.parent.read_weights(), parts)
        return task

    def _train(
        self,
        task: TrainingTask[Any],
        fitting: TileDataset,
        validation: TileDataset,
        checkpoint: Checkpoint,
    ) -> tuple[int, ValidationMetrics]:
        """The epochs that it took, and its figures on held-back patients."""
        if isinstance(task, ClassificationTask) and self.config.recipe == "quick":
            task.to(self.team.device).fit_head(fitting, self.progress)
            if not validation.all:
                return 0, {}
            return 0, validate(task, validation, validation.plan(0), self.team.device)
        loop = TrainingLoop(task, fitting, validation, self.team, self.config.memory)
        watcher = ProgressReporter(self.run, task, fitting, self.team, self.progress)
        figures = loop.run(self.config.seed, checkpoint, watcher)
        return loop.schedule.end, figures

    def _card(
        self,
        task: TrainingTask[Any],
        fitted: list[Scan],
        held: set[Scan],
        counts: Counter[str],
        fitting: TileDataset,
        epochs: int,
        figures: ValidationMetrics,
    ) -> ModelCard:
        settings, recipe, labelled = self.study.settings, self.recipe, self.chosen.labelled
        outputs: dict[str, Any] = {}
        if isinstance(task, ClassificationTask):
            classes = fitting.classes
            outputs = {
                "classes": classes,
                "high_risk": list(filter(settings.is_high_risk, classes)),
                "unlearnt": [name for name in settings.classes if name not in classes],
                "fitted_labels": counts,
                "validation_labels": class_counts(labelled[scan] for scan in held),
                "lesions": task.take_lesion_counts(figures),
            }
        elif isinstance(task, SegmentationTask):
            outputs = {"regions": task.regions, "fitted_labels": {"masks": counts.total()}}
        options = {name: one for name, one in asdict(recipe).items() if name != "published"}
        scans = [*fitted, *held]
        synthetic_parent = self.parent is not None and self.parent.card.synthetic
        return ModelCard(
            task=getattr(self.config, "method", self.work),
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
            device=self.team.device.type,
            versions={name: version(name) for name in ("napari-octcadx", "torch", "timm")},
            synthetic=synthetic_parent or any(scan.synthetic for scan in scans),
            fitted_tiles=len(fitting.all),
            validation_accuracy=figures.pop("accuracy", None),
            temperature=figures.pop("temperature", None),
            validation=figures,
            frames=usual_frames([scan.frames for scan in scans]),
            seen=self.seen.plus(scans, fitted if outputs else []),
            **outputs,
        )
