"""What the scoring handlers share."""

from abc import ABC, abstractmethod
from typing import Any

from ignite.engine import Events


class Gather(ABC):
    """Keep what `take` makes of each step of an evaluator, and give it all to `conclude`, which returns metrics."""

    def attach(self, engine: Any) -> None:
        kept: list[Any] = []
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: kept.clear())
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: kept.append(self.take(engine.state)))
        engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: setattr(engine.state, "metrics", self.conclude(kept)))

    @abstractmethod
    def take(self, state: Any) -> Any: ...

    @abstractmethod
    def conclude(self, steps: list[Any]) -> dict[str, Any]: ...
