"""Figures that worker processes save."""

from contextlib import closing

import pytest

from scholar_jax.reporting import figure_writer
from scholar_jax.reporting.canvas import save_figure


def test_workers_write_the_same_image_as_this_process_and_raise_their_errors(model, tmp_path, monkeypatch):
    monkeypatch.setattr(figure_writer, "cpu_count", lambda: 2)
    monkeypatch.setattr(figure_writer, "_MAX_PENDING_FIGURES", 1)
    save_figure(model.plot.topics(), tmp_path / "expected", ["png"])
    with closing(figure_writer.FigureWriter(["png"])) as writer:
        for index in range(3):
            writer.save_figure(model.plot.topics(), tmp_path / str(index))
        writer.wait_for_figures()
        images = [path.read_bytes() for path in tmp_path.iterdir()]
        assert images == [(tmp_path / "expected.png").read_bytes()] * 4
        writer.save_figure(model.plot.topics(), tmp_path / "expected.png" / "figure")
        with pytest.raises(OSError, match=r"expected\.png"):
            writer.wait_for_figures()
