"""Training the network in segments, each of which is a task that ends with a checkpoint."""

import io
from dataclasses import astuple, dataclass
from functools import partial
from importlib.util import find_spec
from zipfile import BadZipFile

import numpy as np
from upath import UPath

from mi_dask.errors import DamagedError, RunError, missing_extra
from mi_dask.numeric import Array
from mi_dask.runtime.cluster.local import core_count
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import SCRATCH, Facts, Run, Stage
from mi_dask.settings.sr import SrSettings
from mi_dask.store import storage
from mi_dask.superres.dataset.lumas import Plane
from mi_dask.superres.dataset.sampler import PatchSampler
from mi_dask.superres.methods.degradation import Degradation
from mi_dask.superres.methods.network.crops import BATCH, PIXELS_A_STEP, draw_crops
from mi_dask.superres.methods.network.layers import SIZES, Layers
from mi_dask.superres.model import save_network

_STEPS_A_SEGMENT = 400
_TORCH_BYTES = 700e6


@dataclass(frozen=True)
class _Work:
    """This holds what a network's segments have in common."""

    folder: UPath
    size: str
    steps: int

    def checkpoint(self, step: int) -> UPath:
        """Return the file that holds the state before a step."""
        return self.folder / SCRATCH / f"checkpoint-{step}.npz"


def network_step(
    planes: Step[list[Plane]], degradation: Degradation, settings: SrSettings
) -> Step[Stage]:
    """Return the step that trains a network on `settings.patches` small pixels."""
    sampler = Step(PatchSampler.of, planes, degradation, settings.patches, settings.seed)
    depth, width = SIZES[settings.network]
    weights, state = 4 * 9 * depth * width**2, 4 * 2 * depth * (9 * width) ** 2
    stages = [Estimate("network", 2 * weights, 3 * state, _TORCH_BYTES)]
    return Step(_train, RUN, sampler, settings.network, stages=stages)


def _train(run: Run, sampler: PatchSampler, size: str) -> Stage:
    def build(folder: UPath) -> Facts:
        work = _Work(folder, size, -(-sampler.patches // PIXELS_A_STEP))
        starts = range(0, work.steps, _STEPS_A_SEGMENT)
        # A crop comes from a part of a view, so the draw names more pieces than its pixels need.
        segments = [(n, sampler.part(4 * _STEPS_A_SEGMENT * PIXELS_A_STEP, n)) for n in starts]
        losses = run.tasks.chain("training the network", partial(_segment, work), segments)
        run.tasks.call("storing the network", partial(_store, work))
        return {"size": size, "steps": work.steps, "losses": losses}

    images = sorted({piece.plane.identity for piece in sampler.pieces})
    inputs = [images, astuple(sampler.degradation), sampler.patches, size]
    return run.stage("network", inputs, build, in_model=True)


def _segment(work: _Work, segment: tuple[int, PatchSampler]) -> float:
    """Go on from the checkpoint before this segment, and return the segment's mean loss."""
    if not find_spec("torch"):
        raise missing_extra("--method network", "deep", "The method cascade needs none. ")
    from mi_dask.superres.methods.network import training

    (start, sampler), scale = segment, segment[1].degradation.scale
    steps = range(start, min(start + _STEPS_A_SEGMENT, work.steps))
    rng = random_stream(sampler.stream[0], "network", start)
    if start:
        checkpoint = _read(work.checkpoint(start))
    else:
        checkpoint = training.first_checkpoint(Layers.start(SIZES[work.size], scale, rng))
    crops = draw_crops(sampler.views(), BATCH * len(steps), scale, rng)
    checkpoint, loss = training.train(checkpoint, *crops, steps, work.steps, core_count())
    if not np.isfinite(loss):
        raise RunError("the network's training diverged. Check the images' --data-range.")
    np.savez(content := io.BytesIO(), allow_pickle=False, **checkpoint)
    storage.write_atomically(work.checkpoint(steps.stop), content.getvalue())
    # The one just read stays, since this task may be repeated.
    storage.remove(work.checkpoint(start - _STEPS_A_SEGMENT))
    return loss


def _store(work: _Work) -> None:
    checkpoint = _read(work.checkpoint(work.steps))
    save_network(work.folder, Layers(checkpoint["first"], checkpoint["hidden"], checkpoint["last"]))


def _read(path: UPath) -> dict[str, Array]:
    try:
        return dict(np.load(io.BytesIO(storage.read_bytes(path))))
    except (FileNotFoundError, BadZipFile, ValueError, EOFError) as error:
        raise DamagedError(storage.redact(path)) from error
