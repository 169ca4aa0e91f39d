"""The table of compare_with_pytorch.py's results in the manual, and its chart.

The table is the only store of the figures, so a run of a few rows leaves the others as they were.
"""

from pathlib import Path

from bench.speed.workloads import PEERS, WORKLOADS

Figures = dict[str, float]  # Milliseconds, by the keys of COLUMNS.

COLUMNS = {"tuned": "Ours", "untuned": "Ours, untuned", **PEERS}
HEADER = f"| Workload | {' | '.join(COLUMNS.values())} | PyTorch's best over ours |"
CHART = "against-pytorch.svg"


def best_peer(figures: Figures) -> float | None:
    return min((figures[peer] for peer in PEERS if peer in figures), default=None)


def table_row(title: str, figures: Figures) -> str:
    cells = [f"{figures[column]:.3f}" if column in figures else "" for column in COLUMNS]
    best = best_peer(figures)
    ratio = f"{best / figures['tuned']:.2f}" if best and "tuned" in figures else ""
    return f"| {' | '.join([title, *cells, ratio])} |"


def parse_row(line: str) -> tuple[str, Figures]:
    title, *cells, _ = (cell.strip() for cell in line.strip().strip("|").split("|"))
    return title, {column: float(cell) for column, cell in zip(COLUMNS, cells, strict=True) if cell}


def update_page(page: Path, measured: dict[str, Figures]) -> None:
    """Puts the rows, given by title, in the page's table, and draws the chart beside the page."""
    lines = page.read_text().split("\n")
    first = lines.index(HEADER) + 2
    end = lines.index("", first)
    known = dict(map(parse_row, lines[first:end])) | measured
    rows = {row.title: known[row.title] for row in WORKLOADS.values() if row.title in known}
    lines[first:end] = [table_row(title, figures) for title, figures in rows.items()]
    page.write_text("\n".join(lines))
    draw(rows, page.with_name(CHART))


def draw(rows: dict[str, Figures], path: Path) -> None:
    from matplotlib import figure, rc_context  # Only a run that writes the page needs it.

    ratios = {
        title: best / figures["tuned"]
        for title, figures in rows.items()
        if (best := best_peer(figures)) and "tuned" in figures
    }
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": CHART}):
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
