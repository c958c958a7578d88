"""Show how a training run goes, and keep its figures."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from ignite import distributed
from ignite.engine import Engine, Events
from tqdm import tqdm

from custom.charts import draw_curves
from custom.files import write_csv
from custom.labels import Key


class Rows(list[dict[str, float]]):
    """The figures of each epoch so far, as a state that a stopped run gets back."""

    def state_dict(self) -> dict[str, Any]:
        return {"rows": list(self)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self[:] = state["rows"]


class History:
    """A bar with the time left, and after each epoch a line, a row of `history.csv` and, at the end, `curves.png`.

    A row holds the mean of the loss and of the loss function's `parts`, if it has any, and the figures of
    `validator`, which runs here. Its `score` is passed on to the trainer, to choose the best epoch.
    """

    def __init__(self, output_dir: Path, rows: Rows, validator: Any = None, plot: bool = True) -> None:
        self.output_dir, self.rows, self.validator, self.plot = output_dir, rows, validator, plot
        self.bar: Any = None
        self.writes = distributed.get_rank() == 0

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self.start_epoch)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.count)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self.end_epoch)
        engine.add_event_handler(Events.COMPLETED, self.finish)

    def start_epoch(self, engine: Any) -> None:
        if self.bar is None:
            steps, hidden = engine.state.max_epochs * engine.state.epoch_length, None if self.writes else True
            self.bar = tqdm(desc="training", total=steps, initial=engine.state.iteration, unit="step", disable=hidden)
        self.sums: dict[str, Any] = defaultdict(float)
        self.slices, self.started = 0, time.perf_counter()

    def count(self, engine: Any) -> None:
        for name, value in {"loss": engine.state.output["loss"], **getattr(engine.loss_function, "parts", {})}.items():
            self.sums[name] += value.detach()
        self.slices += len(engine.state.batch[Key.IMAGE]) * distributed.get_world_size()
        self.bar.update()

    def end_epoch(self, engine: Any) -> None:
        row = {name: float(total) / engine.state.epoch_length for name, total in self.sums.items()}
        speed = self.slices / (time.perf_counter() - self.started)
        if self.validator is not None and self.validator.state.epoch_length:
            self.validator.run(engine.state.epoch)
            row |= {f"val_{name}": value for name, value in self.validator.state.metrics.items() if value is not None}
            engine.state.metrics["score"] = row.pop("val_score")
        self.rows.append({"epoch": engine.state.epoch, **row, "slices_per_s": speed})
        if self.writes:
            write_csv(self.output_dir / "history.csv", self.rows, list(self.rows[0]))
            left = (time.perf_counter() - self.started) * (engine.state.max_epochs - engine.state.epoch)
            figures = "  ".join(f"{name} {value:.3f}" for name, value in row.items())
            epoch = f"{engine.state.epoch}/{engine.state.max_epochs}"
            tqdm.write(f"epoch {epoch}  {figures}  {speed:.0f} slices/s  {tqdm.format_interval(left)} left")

    def finish(self, engine: Engine) -> None:
        if self.bar is not None:
            self.bar.close()
        if self.writes and self.plot:
            draw_curves(self.output_dir / "curves.png", self.rows)
