import shutil
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.cli.commands import SETTINGS, run_successfully
from tests.speeches import generate_speeches


def add_untidy_columns(frame):
    """Add a day-first date and a Boolean to `frame`, and rename its text column."""
    days = pd.to_datetime(frame.year.astype(str)) + pd.to_timedelta(frame.index, "D")
    return frame.rename(columns={"text": "speech"}).assign(
        day=days.dt.strftime("%d/%m/%Y"), elected=frame.index % 3 > 0
    )


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """One run of `train` on a file with irregular rows. Tests that modify its directory use `run_copy`."""
    directory, frame, test = (
        tmp_path_factory.mktemp("trained"),
        add_untidy_columns(generate_speeches()),
        add_untidy_columns(generate_speeches(60, seed=1)),
    )
    frame.loc[[0, 1, 2], "speech"] = ["", None, "the of 1999"]
    frame.loc[[3, 4], "theme"] = None
    frame.loc[[5, 6, 7], "party"] = None
    frame.loc[8, "party"] = f" {frame.party[8]} "
    frame.loc[[9, 10, 11, 12], "id"] = ["=SUM(A1)", "<script>", "-12", "@home"]
    frame["theme"] = frame.theme.replace("war", "=war")
    test["theme"] = test.theme.replace("war", "=war")
    frame.to_csv(directory / "speeches.csv", index=False)
    test.to_csv(directory / "test.csv", index=False)
    flags = ("train", f"--data={directory / 'speeches.csv'}", f"--test_data={directory / 'test.csv'}", *SETTINGS)
    result = run_successfully(*flags, "--report", f"--output_dir={directory / 'out'}")
    return SimpleNamespace(
        out=directory / "out", data=directory / "speeches.csv", test_data=directory / "test.csv",
        frame=frame, test=test, flags=flags, result=result, model=f"--model_dir={directory / 'out'}",
    )  # fmt: skip


@pytest.fixture
def run_copy(trained, tmp_path):
    return shutil.copytree(trained.out, tmp_path / "copy")


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
