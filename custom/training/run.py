"""Keep a training run safe from kills, second runs and losses that are not finite."""

import copy
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from ignite import distributed
from ignite.engine import Engine, Events
from monai.engines import IterationEvents
from torch import nn

from custom.errors import InputError
from custom.files import MODEL, atomic
from custom.networks.weights import read_tensors

LAST, BEST = "last.pt", "best.pt"


def save(path: Path, content: Any) -> None:
    if distributed.get_rank() == 0:
        # Only `--overwrite` lets a run start over a model.pt.
        with atomic(path, careful=path.name != MODEL) as file:
            torch.save(content, file)


def refuse_finished(output_dir: Path, overwrite: bool, result: str = MODEL) -> None:
    if (output_dir / result).exists() and not overwrite:
        raise InputError(f"{output_dir} holds a finished run. Choose another --output_dir, or give --overwrite True.")


class ResumableRun:
    """Save `last.pt` after each epoch and go on from it; keep `best.pt`; end with `model.pt`.

    MONAI's `CheckpointSaver` writes in place, and also saves after a crash. Attach this after validation.

    Args:
        network: its best weights become `model.pt`; with no validation, its last.
        states: whatever else has a state to resume: optimiser, schedule, history.
        settings: a stopped run goes on only if these are the same.
        seed: each epoch seeds torch anew, so a resumed run draws what an unbroken one would.
    """

    def __init__(
        self,
        output_dir: Path,
        network: nn.Module,
        states: Mapping[str, Any],
        settings: Mapping[str, Any],
        seed: int = 0,
        overwrite: bool = False,
    ) -> None:
        self.output_dir, self.network, self.seed, self.overwrite = output_dir, network, seed, overwrite
        self.states = {"network": network, **states}
        self.settings = json.loads(json.dumps({**settings, "seed": seed}, default=str))
        self.best: dict[str, Any] = {}

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self.resume)
        engine.add_event_handler(Events.EPOCH_STARTED, self.reseed)
        engine.add_event_handler(IterationEvents.LOSS_COMPLETED, self.check_loss)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self.checkpoint)
        engine.add_event_handler(Events.COMPLETED, self.finish)

    def resume(self, engine: Engine) -> None:
        path = self.output_dir / LAST
        found = [read_tensors(path, "a stopped run") if distributed.get_rank() == 0 and path.exists() else None]
        if distributed.get_world_size() > 1:
            torch.distributed.broadcast_object_list(found)
        if (last := found[0]) is None:
            return
        if changed := [name for name, value in self.settings.items() if last["settings"].get(name) != value]:
            if self.overwrite:
                return
            raise InputError(
                f"{self.output_dir} holds a stopped run with other settings ({', '.join(changed)}). "
                "Repeat its command to go on, or give --overwrite True to start anew."
            )
        for name, part in self.states.items():
            part.load_state_dict(last[name])
        self.best, engine.state.epoch, engine.state.iteration = last["best"], last["epoch"], last["iteration"]
        print(f"resuming after epoch {engine.state.epoch}")

    def reseed(self, engine: Engine) -> None:
        torch.manual_seed(hash((self.seed, engine.state.epoch, distributed.get_rank())))

    def check_loss(self, engine: Any) -> None:
        if not engine.state.output["loss"].isfinite():
            raise self.diverged(engine, "the loss is")

    def diverged(self, engine: Engine, what: str) -> InputError:
        return InputError(
            f"{what} not finite at step {engine.state.iteration}; try a lower --learning_rate. "
            f"The checkpoint of the last good epoch, if there was one, is in {self.output_dir}."
        )

    def checkpoint(self, engine: Engine) -> None:
        weights = {name: tensor.cpu() for name, tensor in self.network.state_dict().items()}
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise self.diverged(engine, "the weights are")
        score = engine.state.metrics.get("score", 0.0)
        if not self.best or score >= self.best["score"]:
            self.best = {"score": score, "epoch": engine.state.epoch, "weights": copy.deepcopy(weights)}
            save(self.output_dir / BEST, weights)
        progress = {"epoch": engine.state.epoch, "iteration": engine.state.iteration, "best": self.best}
        states = {name: part.state_dict() for name, part in self.states.items()}
        save(self.output_dir / LAST, {"settings": self.settings, **progress, **states})

    def finish(self, engine: Engine) -> None:
        self.network.load_state_dict(self.best["weights"])
        save(self.output_dir / MODEL, self.best["weights"])
        if distributed.get_rank() == 0:
            for name in (LAST, BEST):
                (self.output_dir / name).unlink(missing_ok=True)
            print(f"wrote {self.output_dir / MODEL}, from epoch {self.best['epoch']}")
