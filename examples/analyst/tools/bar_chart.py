"""Draws two columns of a CSV file as horizontal bars."""

import csv
import json
import math
import sys
from html import escape
from pathlib import Path

MOST_BARS = 40
WIDTH, TOP, ROW = 480, 52, 34
LEFT, RIGHT = 110, 70


def read_bars(path: Path, label: str, value: str) -> list[tuple[str, float]]:
    """Exits with a sentence that tells the model what to change."""
    if not path.is_file():
        sys.exit(f"There is no {path}. Save one with sql_query or run_python first.")
    with path.open(newline="", encoding="utf-8") as file:
        reader = csv.DictReader(file, restval="")
        columns, rows = reader.fieldnames or [], list(reader)
    for column in (label, value):
        if column not in columns:
            sys.exit(f"{path} has no column {column}. It has: {', '.join(columns)}.")
    if not 1 <= len(rows) <= MOST_BARS:
        sys.exit(f"{path} has {len(rows)} rows, and a chart takes 1 to {MOST_BARS}.")
    try:
        bars = [(row[label], float(row[value])) for row in rows]
    except ValueError:
        sys.exit(f"The column {value} must hold only numbers.")
    if not all(0 <= number < math.inf for _, number in bars):
        sys.exit(f"The numbers in {value} must be finite and not negative.")
    return bars


def draw(title: str, bars: list[tuple[str, float]]) -> str:
    height = TOP + ROW * len(bars) + 10
    scale = (WIDTH - LEFT - RIGHT) / (max(number for _, number in bars) or 1)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="14" fill="#1f2933">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="20" y="32" font-size="16" font-weight="bold">{escape(title)}</text>',
    ]
    for row, (name, number) in enumerate(bars):
        y, length = TOP + ROW * row, round(number * scale)
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 17}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="24" rx="3" fill="#0f766e"/>',
            f'<text x="{LEFT + length + 8}" y="{y + 17}">{number:,.10g}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    args = json.loads(sys.stdin.readline())["args"]
    source = Path(args["csv"])
    bars = read_bars(source, args["label"], args["value"])
    chart = source.with_suffix(".svg")
    chart.write_text(draw(args["title"], bars), encoding="utf-8")
    print(json.dumps({"path": str(chart), "bars": len(bars)}))


if __name__ == "__main__":
    main()
