"""Score a supervised classifier of slices as the kNN is scored."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events

from custom.files import write_json
from custom.severity.scores import class_scores, majority_scores, print_scores
from custom.severity.study import TASKS


class ClassifierScores:
    """Give an evaluator its `accuracy`, which is also its `score`; with `output_dir`, write `metrics.json` there.

    Args:
        training: the grades of the training slices, for the majority class.
    """

    def __init__(self, training: np.ndarray, output_dir: Path | None = None) -> None:
        self.training, self.output_dir = training, output_dir
        self.batches: list[tuple[torch.Tensor, torch.Tensor]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.add)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self.finish)

    def add(self, engine: Any) -> None:
        self.batches.append((engine.state.output["pred"].float().cpu(), engine.state.output["label"].cpu()))

    def finish(self, engine: Engine) -> None:
        logits, truth = (torch.cat(part).numpy() for part in zip(*self.batches, strict=True))
        self.batches, tasks = [], {}
        for task, lowest in TASKS.items():
            if (kept := truth >= lowest).any():
                tasks[task] = {
                    "classifier": class_scores(truth[kept], logits[kept, lowest:].argmax(1) + lowest),
                    "majority": majority_scores(self.training[self.training >= lowest], truth[kept]),
                }
        engine.state.metrics = dict.fromkeys(("accuracy", "score"), tasks["all_grades"]["classifier"]["accuracy"])
        if self.output_dir:
            for task, systems in tasks.items():
                print_scores(task, systems)
            write_json(self.output_dir / "metrics.json", tasks)
