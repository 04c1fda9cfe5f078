"""The leaderboard on the public datasets, written to results/ and into leaderboard.md.

python benchmarks/leaderboard.py DATA RUNS [--cpu-minutes N] [--seeds N] [--dataset NAME ...]

It is `viewcast leaderboard`, reading the folder DATA. Repeat the command to resume it.
"""

import argparse
from pathlib import Path

from pages import fill_page
from public_data import open_dataset
from publish import BENCHMARKS, RESULTS

from viewcast.experiments.leaderboard import DATASETS, Rules, run_leaderboard
from viewcast.logs.writing import write_table
from viewcast.reports.leaderboard import leaderboard_tables, plot_leaderboard
from viewcast.reports.text_formats import as_markdown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--dataset", nargs="+", default=DATASETS)
    parser.add_argument("--only", nargs="+", default=(), help="run these models, and publish none")
    parser.add_argument("--cpu-minutes", type=float, default=Rules.cpu_minutes)
    parser.add_argument("--seeds", type=int, default=Rules.seeds)
    parser.add_argument("--max-windows", type=int)
    parser.add_argument("--no-train", action="store_true", help="list only the finished runs")
    arguments = parser.parse_args()
    rules = Rules(arguments.cpu_minutes, seeds=arguments.seeds, max_windows=arguments.max_windows)
    datasets = [open_dataset(arguments.data, name) for name in arguments.dataset]
    results = run_leaderboard(
        datasets, arguments.runs, arguments.only, rules, not arguments.no_train
    )
    if arguments.only:
        print(as_markdown(leaderboard_tables(results)))
        return
    write_table(results, RESULTS / "leaderboard.csv")
    plot_leaderboard(results, RESULTS / "leaderboard.png")
    fill_page(BENCHMARKS / "leaderboard.md", "results", leaderboard_tables(results))


if __name__ == "__main__":
    main()
