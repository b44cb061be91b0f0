"""The results, as Markdown."""

from collections.abc import Sequence

from harness import Run, median


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


def timings(title: str) -> None:
    heading(title, "Work", "Runs", "Median", "Range", "CPU", "Requests", "Peak memory")


def timing(work: str, runs: Sequence[Run]) -> None:
    """CPU time and requests are those of the middle run, and memory is the most of any."""
    ordered = sorted(runs, key=lambda run: run.seconds)
    middle, megabytes = ordered[len(runs) // 2], max(run.megabytes for run in runs)
    spread = f"{duration(ordered[0].seconds)} to {duration(ordered[-1].seconds)}" if len(runs) > 1 else ""
    memory = f"{megabytes:.0f} MB" if megabytes else ""
    requests = f"{middle.requests:,}" if middle.requests else ""
    row(work, len(runs), duration(median(runs)), spread, duration(middle.cpu_seconds), requests, memory)


class Targets:
    def __init__(self) -> None:
        self.rows: list[tuple[str, str, bool]] = []

    def add(self, target: str, figure: str, met: bool) -> None:
        self.rows.append((target, figure, met))

    def are_met(self) -> bool:
        return all(met for _, _, met in self.rows)

    def show(self) -> None:
        if self.rows:
            heading("Targets", "Target", "Measured", "Met")
        for target, figure, met in self.rows:
            row(target, figure, "yes" if met else "**no**")
