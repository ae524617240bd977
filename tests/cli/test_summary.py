"""nbocl summary, against closed forms and on the tables that the commands write."""

import csv
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from gas import GAS, write_gas
from runs import OFTEN, WATER, assert_fails, log
from samples import DATA, few_waters, write_pdb
from scipy.signal import lfilter

from nbocl.io.tables import TimeSeries
from nbocl.workflows.summary import averages

LINE = "step,time,rising,level,absent\n" + "".join(
    f"{10 * n},{n / 2},{3 * n + 1},0.1,nan\n" for n in range(11)
)


def figures(outcome):
    """Return the mean, the error, the spread and the drift by each line's name."""
    assert outcome.status == 0, outcome.err
    lines = (line.rsplit(maxsplit=4) for line in outcome.out.splitlines()[2:])
    return {" ".join(name.split()): [np.nan if n == "-" else float(n) for n in rest] for name, *rest in lines}


def test_a_straight_line_has_its_mean_spread_and_rise(command):
    Path("run.csv").write_text(LINE)
    found = figures(command("summary", "run.csv"))
    assert list(found) == ["rising", "level"] and found["level"] == [0.1, 0, 0, 0]
    assert np.delete(found["rising"], 1) == pytest.approx([16, 3 * 11**0.5, 30], rel=1e-3)

    outcome = command("summary", "run.csv", "--begin", "2000fs", "--end", 3)
    assert outcome.out.startswith("3 rows, from 2 to 3 ps")
    np.testing.assert_array_equal(figures(outcome)["rising"], [16, np.nan, 3, 6])


@pytest.mark.parametrize(("rows", "relaxation"), [(500, 0.1), (2000, 20), (20_011, 50)])
def test_the_error_is_that_of_a_process_of_known_correlation(rows, relaxation):
    memory, kicks = np.exp(-1 / relaxation), np.random.default_rng(0).normal(size=(rows, 1, 200))
    kicks[1:] *= np.sqrt(1 - memory**2)
    steps, lags = np.arange(rows, dtype=float), np.arange(1, rows)
    table = TimeSeries([""], ["x"] * 200, steps, steps, lfilter([1], [1, -memory], kicks, axis=0))
    exact = np.sqrt(rows + 2 * (rows - lags) @ memory**lags) / rows
    # The estimate leans to the safe side, since it allows for slow motions that it cannot rule out.
    assert 0.95 < np.median([each.error for each in averages(table)]) / exact < 1.25


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + LINE.replace("\n", "\r\n"),
        LINE.rstrip(),
        LINE + "\n\n",
        LINE + "110,5.",
        "\n".join([LINE.split()[0], *sorted(LINE.split()[1:])]),
        re.sub(r"([^,\n]+)", r'"\1"', LINE),
        LINE.replace(",", ";") + ";;;;\n",
        LINE.replace(",", ", "),
        LINE.replace("step,time", "Step,TIME"),
        "".join(f"{n - 1 if n else ''},{line.removesuffix('nan')}\n" for n, line in enumerate(LINE.split())),
    ],
    ids=[
        "windows",
        "no last newline",
        "blank lines",
        "half a row",
        "sorted",
        "quoted",
        "semicolons",
        "spaces",
        "capitals",
        "pandas",
    ],
)
def test_a_table_as_users_save_it_gives_the_same(command, saved):
    Path("clean.csv").write_text(LINE)
    Path("saved.csv").write_bytes(saved.encode())
    assert command("summary", "saved.csv") == command("summary", "clean.csv")


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("", [], "not the header"),
        (LINE.replace(",", ";").replace(".", ","), [], "decimal point"),
        (LINE.split()[0], [], "has no rows"),
        (LINE.replace(",7,", ",seven,"), [], "'seven'"),
        (LINE.replace(",7,", ",7,5,"), [], "6 were found"),
        (LINE + LINE, [], "'step'"),
        (LINE + "50,2.5,1,1,1\n", [], "rows that begin with 50"),
        (LINE, ["--begin", "1ns"], "from 0 to 5 ps"),
        (LINE, ["--end", "soon"], "--end is 'soon'"),
        ("frame,time,total,status\n0,nan,1,ok\n", ["--begin", 1], "has no times"),
        ("frame,time,total,status\n0,0,nan,clash\n", [], "no row"),
    ],
)
def test_what_cannot_be_summarised_is_named(command, text, options, words):
    Path("bad.csv").write_text(text)
    assert_fails(command("summary", "bad.csv", *options), words)


def test_frames_that_could_not_be_scored_are_left_out(command):
    Path("energies.csv").write_text("frame,time,'-a,status\n0,nan,1,ok\n1,nan,nan,clash\n2,nan,3,ok\n")
    outcome = command("summary", "energies.csv")
    assert outcome.out.startswith("2 rows\n") and figures(outcome)["-a"][::3] == [2, 2]


def test_it_reads_the_tables_of_run_and_rerun(command):
    write_pdb(Path("water.pdb"), few_waters(40))
    command(*WATER, *OFTEN, "--steps", 50, "-o", "run.xtc")
    found = figures(command("summary", "run.csv"))
    assert found["total"][0] == pytest.approx(np.mean([row["total"] for row in log("run.csv")]), rel=1e-8)

    groups = ["--group", "a,#b=resid 0", "--group", "1=resid 1"]
    assert command("rerun", *WATER[1:-2], "-t", "run.xtc", *groups, "-o", "e.csv").status == 0
    assert "coulomb_short" in figures(command("summary", "e.csv"))
    of_frames, of_means = (figures(command("summary", f"e.{kind}.csv")) for kind in ("groups", "means"))
    with open("e.means.csv") as file:
        means = {f"{row['first']} {row['second']} total": float(row["total"]) for row in csv.DictReader(file)}
    assert "a,#b 1 total" in means
    for found in (of_frames, of_means):
        assert {name: found[name][0] for name in means} == pytest.approx(means, rel=1e-6, abs=1e-6)


@pytest.mark.slow
def test_it_reads_the_samples_of_free_energy_window_by_window(command, tmp_path):
    write_gas(tmp_path)
    windows = ["--decouple", "resname MOL", "--windows", 4, "--sample-interval", 20]
    assert (
        command("free-energy", *GAS, *windows, "--time", "12ps", "--max-hours", 1, "-o", "gas.json").status
        == 0
    )
    energies = [row["energy"] for row in log("gas.csv") if row["window"] == 2]
    assert len(energies) == 30
    assert figures(command("summary", "gas.csv"))["window 2 energy"][0] == pytest.approx(np.mean(energies))


def test_the_version_is_the_projects(command):
    project = tomllib.loads((DATA.parent / "pyproject.toml").read_text())["project"]
    assert command("--version").out == f"nbocl {project['version']}\n"
