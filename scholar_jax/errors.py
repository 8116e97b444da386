"""The package's exception and warning types."""


class ScholarError(ValueError):
    """Invalid input or settings. The commands print the message without a traceback."""


class StorageError(ScholarError):
    """A request to a bucket failed, so whether the path exists is unknown."""


class ScholarWarning(UserWarning):
    """A problem in the input that was handled and did not stop the operation."""


class Interrupted(KeyboardInterrupt):
    """SIGTERM or SIGINT stopped a fit that saves checkpoints.

    Args:
        signal: The signal number.
        message: The text to print, which names the checkpoint to resume from.
        on_every_host: Whether all hosts stopped at the same step.
    """

    def __init__(self, signal: int, message: str = "Interrupted.", *, on_every_host: bool = False) -> None:
        super().__init__(message)
        self.signal, self.on_every_host = signal, on_every_host
