"""The config's keys and their defaults. `config` reads them from a file. Durations are in seconds."""

from typing import Literal

from msgspec import Struct, field

HOUR = 3600.0
DAY = 24 * HOUR


class IndexSettings(Struct, frozen=True):
    max_lines: int = 200
    max_chars: int = 25_000
    max_line_chars: int = 200


class SweepSettings(Struct, frozen=True):
    every: float = HOUR
    grace: float = 600.0
    mode: Literal["report", "reindex", "full"] = "reindex"


class ReviewSettings(Struct, frozen=True):
    every: float = DAY
    per_day: int = 5
    ttl: dict[str, float] = field(
        default_factory=lambda: {"default": 30 * DAY, "reference": 90 * DAY, "user": 180 * DAY}
    )


class HistorySettings(Struct, frozen=True):
    keep: float = 90 * DAY
    max_mb: float = 256


class RecallSettings(Struct, frozen=True):
    on_prompt: bool = False
    brief_chars: int = 4000
    handoff_ttl: float = 14 * DAY
    model: str | None = None
    """A folder with the embedding model. Without one, it is looked for in the Hugging Face cache."""
    model_idle: float = 300.0


class DistillSettings(Struct, frozen=True):
    command: tuple[str, ...] = ()
    timeout: float = 120.0
    max_chars: int = 4000


class SyncSettings(Struct, frozen=True):
    every: float = 900.0


class Settings(Struct, frozen=True):
    """What holds for one store: the top of the config, under that store's own overrides."""

    strict: bool = False
    follow_symlinks: bool = False
    read_only: bool = False
    index: IndexSettings = IndexSettings()
    sweep: SweepSettings = SweepSettings()
    review: ReviewSettings = field(default_factory=ReviewSettings)
    history: HistorySettings = HistorySettings()
    recall: RecallSettings = RecallSettings()
    distill: DistillSettings = DistillSettings()
    sync: SyncSettings = SyncSettings()
