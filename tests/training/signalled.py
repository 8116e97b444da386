"""`train`, which signals itself at a known step: python -m tests.training.signalled SIGNAL STEP [--flag ...]."""

import signal
import sys

from scholar_jax.cli.main import main
from scholar_jax.workflows import fitting

if __name__ == "__main__":
    number, step, fit = signal.Signals[sys.argv.pop(1)], int(sys.argv.pop(1)), fitting.fit_model

    def on_progress(progress):
        if progress.step == step:
            signal.raise_signal(number)

    fitting.fit_model = lambda *args, **options: fit(*args, **options | {"on_progress": on_progress})
    main("train")
