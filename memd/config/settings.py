"""The config's keys, with their defaults and the values that each accepts. `loader` reads the file.

To add a key, add a field with one of the types below, and describe the key in docs/config.md. A type's
`description` completes the hint "Set it to ..." that a wrong value gets.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field, structs

from memd.limits import NO_BUDGET

HOUR = 3600.0
DAY = 24 * HOUR

Flag = Annotated[bool, Meta(description="true or false, without quotes")]
Count = Annotated[int, Meta(gt=0, lt=2**31, description="a whole number above 0, without quotes")]
Size = Annotated[float, Meta(gt=0, lt=2**31, description="a number above 0, without quotes")]
Duration = Annotated[float, Meta(description='a duration in quotes: "30s", "10m", "1h" or "7d"')]
"""A number of seconds. The config file gives it as text, such as "10m"."""
PositiveDuration = Annotated[float, Meta(gt=0, description="a duration above 0")]
DurationByType = Annotated[
    dict[str, PositiveDuration], Meta(description='a duration for each type, as in { default = "30d" }')
]
SweepMode = Annotated[Literal["report", "reindex", "full"], Meta(description='"report", "reindex" or "full"')]
Folder = Annotated[
    str, Meta(description='a folder, as in "~/notes" or "/srv/notes". Variables are not expanded')
]
Command = Annotated[
    tuple[Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")], ...],
    Meta(description='a program and its arguments, as in ["llm", "{question}"]'),
]


class IndexSettings(Struct, frozen=True):
    max_lines: Count = 200
    max_chars: Count = 25_000
    max_line_chars: Count = 200


class SweepSettings(Struct, frozen=True):
    every: PositiveDuration = HOUR
    grace: Duration = 600.0
    mode: SweepMode = "reindex"


class ReviewSettings(Struct, frozen=True):
    every: PositiveDuration = DAY
    per_day: Count = 5
    ttl: DurationByType = field(
        default_factory=lambda: {
            "default": 30 * DAY,
            "reference": 90 * DAY,
            "feedback": 180 * DAY,
            "user": 180 * DAY,
        }
    )


class HistorySettings(Struct, frozen=True):
    keep: Duration = 90 * DAY
    max_mb: Size = 256


class RecallSettings(Struct, frozen=True):
    on_prompt: Flag = False
    cues: Flag = True
    brief_chars: Count = 4000
    handoff_ttl: PositiveDuration = 14 * DAY
    model: Folder | None = None
    """The folder with the embedding model. If None, memd uses the model that it has fetched."""
    model_idle: PositiveDuration = 300.0


class DistillSettings(Struct, frozen=True):
    command: Command = ()
    timeout: PositiveDuration = 120.0
    max_chars: Count = 4000


class TidySettings(Struct, frozen=True):
    command: Command = ()
    timeout: PositiveDuration = 900.0


class SyncSettings(Struct, frozen=True):
    every: PositiveDuration = 900.0


class Settings(Struct, frozen=True):
    """The settings of one store: the config's top-level values, with the store's own overrides applied."""

    read_only: Flag = False
    trusted: Flag = False
    strict: Flag = False
    follow_symlinks: Flag = False
    notify: Flag = True
    index: IndexSettings = IndexSettings()
    sweep: SweepSettings = SweepSettings()
    review: ReviewSettings = field(default_factory=ReviewSettings)
    history: HistorySettings = HistorySettings()
    recall: RecallSettings = RecallSettings()
    sync: SyncSettings = SyncSettings()
    distill: DistillSettings = DistillSettings()
    tidy: TidySettings = TidySettings()

    def without_budget(self) -> "Settings":
        """Return these settings with no limit on the index, for one that is generated or is loaded whole."""
        return structs.replace(self, index=IndexSettings(NO_BUDGET, NO_BUDGET, NO_BUDGET))
