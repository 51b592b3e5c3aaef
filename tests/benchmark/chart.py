"""The main rows of a run as an SVG of bar charts."""
from xml.sax.saxutils import escape

from peers import FRESH

PANELS = {
    "restart/1000": "Crash to replacement, among 1,000",
    "start/1000": "Start 1,000",
    "stop/1000": "Stop 1,000",
    "storm.recover/1000": "Replace 1,000 killed at once",
    "memory.dirty/1000": "Dirty memory with 1,000",
    "status.all/1000": "Status of 1,000",
    "logs.cpu/batch": "CPU for logs",
    "memory.run_true/pid1": "As an init around /bin/true",
}
PANEL_WIDTH, LABEL_WIDTH, LONGEST_BAR, LINE = 420, 95, 250, 19
WIDEST_SPREAD = 12  # a bar that is more times the best than this would flatten the rest, so it is cut


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>'


def bars(result):
    return sorted((figures["median"], name) for name, figures in result["peers"].items() if name in FRESH)


def panel(title, result, left, top):
    medians = bars(result)
    best = next((value for value, name in medians if name != "floor"), medians[0][0])
    longest = max(value for value, _ in medians if value <= best * WIDEST_SPREAD) or 1
    yield text(left, top, f"{title} ({result['unit']})", 'font-weight="bold"')
    for line, (value, name) in enumerate(medians, 1):
        x, y, width = left + LABEL_WIDTH, top + line * LINE, LONGEST_BAR * min(value / longest, 1)
        colour = "#1f6feb" if name.startswith("supd") else "#d0d7de" if name == "floor" else "#8c959f"
        yield text(x - 6, y, name, 'text-anchor="end"')
        yield f'<rect x="{x}" y="{y - 11}" width="{max(width, 1):.1f}" height="13" fill="{colour}"/>'
        yield text(x + width + 5, y, ("» " if value > longest else "") + number(value))


def svg(results):
    panels = [(title, results[row]) for row, title in PANELS.items() if row in results and bars(results[row])]
    parts, top = [], 26
    for pair in (panels[first : first + 2] for first in range(0, len(panels), 2)):
        for column, (title, result) in enumerate(pair):
            parts += panel(title, result, 16 + column * PANEL_WIDTH, top)
        top += (max(len(bars(result)) for _, result in pair) + 2) * LINE
    parts.append(text(16, top, "Medians; shorter is better. » marks a bar that is cut short."))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * PANEL_WIDTH + 32}" height="{top + 16}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
