"""The command `imitate`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.imitation.learning import Learned, Purpose, embedding_step, unlearned_step
from mi_dask.imitation.overwrite import findable, imitation_facts, lost_images, lost_imitation
from mi_dask.imitation.provider import FeatureProvider
from mi_dask.imitation.two_views import FeatureSteps, require_rows, stable_sample
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import Feature, parse_features
from mi_dask.inputs.listing import list_images
from mi_dask.numeric import Array
from mi_dask.report.finish import finish
from mi_dask.report.record import Report
from mi_dask.retrieval.frozen import Frozen, lost_metric, options_digest, own_model
from mi_dask.retrieval.indexing import index_step
from mi_dask.retrieval.report import index_results, index_sections
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.overwrite import ExistingModel
from mi_dask.runtime.pipeline import RUN, Step
from mi_dask.runtime.plan import StepLog
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.settings.collections import ImitateSettings
from mi_dask.store.storage import locate

_CENTRED_ON = 100  # rows, where nothing is learned

_Found = tuple[Array, Array, Collection]  # the usable rows, the sample, and the usable images


@Command
def imitate(settings: ImitateSettings) -> Job[Report]:
    """Learn to imitate expensive features with cheap ones, and index a collection."""
    if settings.model:
        return _with_model(settings, settings.model)
    target = parse_features(settings.target, settings.data_range)
    source = parse_features(settings.source, settings.data_range)
    asked = imitation_facts(settings, target, source, settings.sample)
    asked["options"] = options_digest(settings, target + source)
    indexing = _Indexing.of(settings, target, lambda old: [*lost_imitation(old, settings, asked)])
    job = indexing.learning(target, source, asked)
    frozen = own_model(job.folder, settings, asked, indexing.collection)
    if frozen is None or _is_done(job, settings.seed):
        return job
    return indexing.with_frozen(frozen.target(target), frozen)


def _with_model(settings: ImitateSettings, model: str) -> Job[Report]:
    frozen = Frozen.of(model)
    given = settings.target if "target" in settings.model_fields_set else ()
    target = frozen.target(parse_features(given))
    indexing = _Indexing.of(settings, target, lambda old: lost_metric(old, frozen, model))
    return indexing.with_frozen(target, frozen)


def _is_done(job: Job[Report], seed: int) -> bool:
    """Return whether the job ran on these very files, so that it would only reuse its stages."""
    plan = StepLog(job.folder, job.pipeline, job.inputs, seed).plan()
    return all(action == "reuse" for _, action in plan.stages)


@dataclass(frozen=True)
class _Indexing:
    """This makes the job that indexes a collection, with a new metric or a frozen one."""

    settings: ImitateSettings
    collection: Collection
    folder: UPath
    losses: Callable[[ExistingModel], list[str]]  # of a model that it would replace, images aside

    @classmethod
    def of(
        cls,
        settings: ImitateSettings,
        target: list[Feature],
        losses: Callable[[ExistingModel], list[str]],
    ) -> "_Indexing":
        collection = _collection(settings, target)
        name = locate(settings.images).name if settings.images else collection.name
        folder = run_folder(settings.model_copy(update={"relearn": False}), name)
        return cls(settings, collection, folder, losses)

    def learning(self, target: list[Feature], source: list[Feature], facts: Facts) -> Job[Report]:
        settings, steps = self.settings, FeatureSteps(self.collection, target, source)
        drawn = min(len(self.collection), settings.sample if source else _CENTRED_ON)
        found, checked = self._extraction(steps, target, drawn)
        sampled = found.get(1, (drawn,))
        if source:
            purpose = Step(_purpose, steps.provider, settings.method, found)
            learned = embedding_step(steps.sample(sampled, settings), settings, purpose)
        else:
            learned = unlearned_step(steps.columns("sample", target, sampled), target, settings)
        learned = Step(_with_source, learned, steps.provider)
        return self._job(steps, target, found, checked, learned, facts)

    def with_frozen(self, target: list[Feature], frozen: Frozen) -> Job[Report]:
        steps = FeatureSteps(self.collection, target, [])
        found, checked = self._extraction(steps, target, 0)
        learned = Step(_noted, RUN, frozen.learned, self.settings.model is None, after=[found])
        return self._job(steps, target, found, checked, learned, frozen.facts)

    def refuse_losses(self, images: Collection) -> None:
        if old := ExistingModel.of(self.folder, self.settings):
            old.refuse([*self.losses(old), *lost_images(old, images)])

    def _extraction(
        self, steps: FeatureSteps, target: list[Feature], drawn: int
    ) -> tuple[Step[_Found], Step[None]]:
        """Return the steps that extract features, and that check what the readable ones keep."""
        collection = self.collection
        self.refuse_losses(findable(collection, target) if self.settings.images else collection)
        stages = steps.cache_estimate(len(collection), drawn)
        found = Step(_extract, RUN, steps.provider, drawn, stages=stages)
        return found, Step(self.refuse_losses, found.get(2))

    def _job(
        self,
        steps: FeatureSteps,
        target: list[Feature],
        found: Step[_Found],
        checked: Step[None],
        learned: Step[Learned],
        facts: Facts,
    ) -> Job[Report]:
        columns = steps.columns("target", target, found.get(0, (len(self.collection),)))
        index = index_step(steps.described(found.get(2), columns), learned)
        arguments = self.settings, steps.provider, learned, index, facts
        return Job(self.folder, steps.inputs(), Step(_report, RUN, *arguments, after=[checked]))


def _extract(run: Run, provider: FeatureProvider, sample: int) -> _Found:
    collection, target, source = provider.collection, provider.target, provider.source
    if not source:
        (rows,) = provider.prepare((target, np.arange(len(collection))))
        require_rows(rows, 1, collection)
        return rows, rows[:sample], collection.subset(rows)
    drawn = stable_sample(collection, provider.offered(source + target), sample, run.seed)
    rows, sampled = provider.prepare((target, np.arange(len(collection))), (source + target, drawn))
    require_rows(sampled, 2, collection)
    return rows, sampled, collection.subset(rows)


def _purpose(provider: FeatureProvider, method: str, found: _Found) -> Purpose:
    is_whole = len(found[0]) == len(found[1])
    return Purpose(None if method == "auto" else method, bool(provider.text_source()), is_whole)


def _with_source(learned: Learned, provider: FeatureProvider) -> Learned:
    """Add what the source cost and, if the points hold its coordinates, what embeds text there."""
    kernel, cost = learned.embedding.kernel, provider.cost(provider.source)
    text = provider.text_source() if kernel and kernel.source_weight else None
    facts = {"source_seconds": cost, "learned_on": provider.collection.name}
    return replace(learned, details=learned.details | facts, text=text)


def _noted(run: Run, learned: Learned, is_own: bool) -> Learned:
    """Tell the user that the run's own metric stays, and how to learn another."""
    if is_own and (sample := learned.details.get("sample")):
        metric = f"the metric that was learned from {sample:,} images"
        if learned.details["metric"]["method"] == "target":
            metric = f"the plain features, since {sample:,} images taught nothing better"
        run.note(f"kept {metric}, so no embedding changes. To learn again, give --relearn.")
    return learned


def _report(
    run: Run,
    settings: ImitateSettings,
    provider: FeatureProvider,
    learned: Learned,
    index: Stage,
    facts: Facts,
) -> Report:
    content: Facts = {"metric": {"identity": learned.identity, "details": learned.details}}
    if facts:
        content["learned"] = facts | {"sample": learned.details.get("sample", facts["sample"])}
    run.publish_model("imitate", {"folder": index.identity, **content})

    details: Facts = learned.details | {"index": index.facts, "extracted": provider.extracted}
    details |= {"target_seconds": provider.cost(provider.target), "reads_text": bool(learned.text)}
    method = details.get("metric", {}).get("method", "the model's metric")
    method = f"with {method}" if learned.embedding.metric else "by the target alone"
    run.tasks.progress.say(f"indexed {index.facts['images']:,} images {method}")
    results = index_results(details.get("learned_on", provider.collection.name), details)
    return finish(run, settings, results, details, index_sections(details))


def _collection(settings: ImitateSettings, target: Sequence[Feature]) -> Collection:
    if settings.images:
        return Collection.of(list_images(settings.images))
    if described := target[0].collection():
        return described
    if not (array := target[0].array):
        raise InputError("IMAGES is required, unless --target and --source are arrays.")
    return Collection(array.path.stem, [str(row) for row in range(array.shape[0])])
