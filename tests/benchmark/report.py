#!/usr/bin/python3
"""Prints a run that benchmark.py saved as Markdown, and can draw its chart."""
import argparse
import json

from chart import number, svg
from peers import FRESH, HISTORIES, PEERS
from targets import TARGETS, evaluate

FURTHER_FIGURES = {"restart": ["p90", "p99"], "storm.status": ["max"], "logs.lost": ["max"]}


def table(rows):
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def figures_table(results, names):
    """Those peers' figures, or an empty text if they have none."""
    results = {row: result for row, result in results.items() if set(names) & set(result["peers"])}
    if not results:
        return ""
    names = [name for name in names if any(name in result["peers"] for result in results.values())]
    rows = [["median of", "unit", *names]]
    for row, result in results.items():
        for figure in ["median", *FURTHER_FIGURES.get(row.partition("/")[0], [])]:
            cells = (number(result["peers"][n][figure]) if n in result["peers"] else "-" for n in names)
            rows.append([row if figure == "median" else f"{row} {figure}", result["unit"], *cells])
    return table(rows)


def target_row(target, results):
    outcomes = {history: evaluate(target, history, results) for history in target.histories}
    measured = {history: outcome for history, outcome in outcomes.items() if outcome}
    cells = dict.fromkeys(outcomes, "not run")
    cells.update({history: f"{number(each.value)} {each.measure}" for history, each in measured.items()})
    if not measured:
        verdict = "not run"
    elif not all(each.met for each in measured.values()):
        verdict = "missed: " + ", ".join(history for history, each in measured.items() if not each.met)
    else:
        verdict = "met" if measured == outcomes else "met where run"
    wanted = f"{'at least' if target.at_least else 'at most'} {target.bound:,}"
    return [target.what, wanted, *(cells.get(history, "-") for history in HISTORIES), verdict]


def targets_table(results):
    return table([["target", "wanted", *HISTORIES, "verdict"], *(target_row(t, results) for t in TARGETS)])


def markdown(report):
    machine, results = report["machine"], report["results"]
    busy = machine["busy_cpus_before"].values()
    parts = [
        f"Measured on {machine['cpus']} CPUs ({machine['cpu']}) with {machine['memory_gib']} GiB and Linux "
        f"{machine['kernel']}. Other work kept {min(busy)} to {max(busy)} CPUs busy.",
        targets_table(results),
    ]
    for as_init in (False, True):
        some = {row: result for row, result in results.items() if ("/pid1" in row) == as_init}
        parts.append(figures_table(some, FRESH))
    parts.append(figures_table(results, [name for name in PEERS if name not in FRESH]))
    return "\n\n".join(filter(None, parts))


def notes(report):
    lines = [f"- {name}: {settings}" for name, settings in report["settings"].items()]
    lines += [f"- skipped {name}: {why}" for name, why in report["skipped"].items()]
    for key, verb in (("omitted", "omitted"), ("failed", "FAILED")):
        for case, reasons in report[key].items():
            lines += [f"- {name} {verb} {case}: {why}" for name, why in reasons.items()]
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=argparse.FileType(), help="as benchmark.py --json wrote them")
    parser.add_argument("--chart", type=argparse.FileType("w"), metavar="FILE.svg")
    parser.add_argument("--notes", action="store_true", help="add each peer's settings and what it omitted")
    args = parser.parse_args()
    try:
        report = json.load(args.results)
        print(markdown(report) + ("\n\n" + notes(report) if args.notes else ""))
    except (ValueError, LookupError, TypeError):
        parser.error(f"{args.results.name} does not hold a whole run; make one with benchmark.py --json FILE")
    if args.chart:
        args.chart.write(svg(report["results"]))


if __name__ == "__main__":
    main()
