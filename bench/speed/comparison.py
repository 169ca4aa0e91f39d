"""The tables of compare_with_pytorch.py's results in the manual, and their charts.

A table is the only store of its figures, so a run of a few rows leaves the others as they were.
"""

import dataclasses
import statistics
from pathlib import Path

from bench.speed.workloads import PEERS, TUNED, ZOO, ZOO_PEERS, Workload

Figures = dict[str, float]  # Milliseconds, by the keys of HEADINGS.
Rows = dict[str, Figures]  # By title.

HEADINGS = {"tuned": "Ours", "untuned": "Ours, untuned", **PEERS}


@dataclasses.dataclass(frozen=True)
class Table:
    workloads: dict[str, Workload]
    columns: list[str]
    chart: str

    def lines(self, known: Rows) -> list[str]:
        """The header, those of `known` that belong here, and their geometric mean and worst."""
        rows = self._own(known)
        ratios = _ratios(rows)
        lines = [self._header(), "|" + "---|" * (len(self.columns) + 2)]
        lines += [self._line(title, figures, ratios.get(title)) for title, figures in rows.items()]
        if ratios:
            worst = min(ratios, key=ratios.__getitem__)
            mean = statistics.geometric_mean(ratios.values())
            lines.append(self._line(f"**Geometric mean** of {len(ratios)}", {}, mean))
            lines.append(self._line(f"**Worst:** {worst}", {}, ratios[worst]))
        return lines

    def update(self, page: Path, measured: Rows) -> None:
        """Puts the rows in the page's table, and draws the chart beside the page."""
        lines = page.read_text().split("\n")
        first = lines.index(self._header())
        end = lines.index("", first)
        rows = self._own(dict(map(self._parse, lines[first + 2 : end])) | measured)
        lines[first:end] = self.lines(rows)
        page.write_text("\n".join(lines))
        _draw(_ratios(rows), page.with_name(self.chart))

    def _own(self, rows: Rows) -> Rows:
        titles = (workload.title for workload in self.workloads.values())
        return {title: rows[title] for title in titles if title in rows}

    def _header(self) -> str:
        headings = " | ".join(HEADINGS[column] for column in self.columns)
        return f"| Workload | {headings} | PyTorch's best over ours |"

    def _line(self, title: str, figures: Figures, ratio: float | None) -> str:
        cells = [f"{figures[column]:.3f}" if column in figures else "" for column in self.columns]
        return f"| {' | '.join([title, *cells, f'{ratio:.2f}' if ratio else ''])} |"

    def _parse(self, line: str) -> tuple[str, Figures]:
        title, *cells, _ = (cell.strip() for cell in line.strip().strip("|").split("|"))
        pairs = zip(self.columns, cells, strict=True)
        return title, {column: float(cell) for column, cell in pairs if cell}


TABLES = (
    Table(TUNED, list(HEADINGS), "against-pytorch.svg"),
    Table(ZOO, ["untuned", *ZOO_PEERS], "zoo-against-pytorch.svg"),
)


def _ratios(rows: Rows) -> dict[str, float]:
    """PyTorch's best time over ours, for the rows that have both."""
    return {
        title: min(peers) / ours
        for title, figures in rows.items()
        if (peers := [figures[peer] for peer in PEERS if peer in figures])
        and (ours := figures.get("tuned", figures.get("untuned")))
    }


def _draw(ratios: dict[str, float], path: Path) -> None:
    from matplotlib import figure, rc_context  # Only a run that writes the page needs it.

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": path.name}):
        chart = figure.Figure(figsize=(7.5, 1 + 0.3 * len(ratios)), layout="constrained")
        axes = chart.subplots()
        bars = axes.barh(list(ratios), list(ratios.values()), color="#3572a5")
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.axvline(1, color="black", linewidth=1)
        axes.invert_yaxis()
        axes.margins(x=0.08)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_xlabel("PyTorch's best time over hidet-vm's")
        chart.savefig(path, metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
