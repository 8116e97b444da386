"""Settings for devices, hosts and checkpoints. None of them changes the model beyond rounding."""

from dataclasses import dataclass

from scholar_jax.config.fields import Section, declare_setting


@dataclass(frozen=True, kw_only=True)
class DeviceSettings(Section):
    """The devices."""

    num_devices: int | None = declare_setting(
        None, "The number of devices to use, over all hosts. Default: as many as the job can keep busy.", minimum=1
    )
    feed: str = declare_setting(
        "auto",
        "How counts reach the model: `sparse` (CPU), or dense from a corpus that is `resident` on the device or "
        "`streamed` to it.",
        choices=("auto", "sparse", "resident", "streamed"),
    )


@dataclass(frozen=True, kw_only=True)
class ClusterSettings(DeviceSettings):
    """Checkpoints and hosts."""

    checkpoint_dir: str | None = declare_setting(
        None, "The directory that training saves to and resumes from. `train` uses `checkpoints` in its output."
    )
    checkpoint_seconds: float = declare_setting(300.0, "The time between checkpoints.", minimum=0)
    multi_host: bool = declare_setting(False, "Train on several hosts, each running the same command.")
    coordinator: str | None = declare_setting(
        None, "With multi_host, the first host's address:port. Default: found by JAX on SLURM, Open MPI and Cloud TPU."
    )
    num_hosts: int | None = declare_setting(None, "With coordinator, the number of processes.", minimum=1)
    host_id: int | None = declare_setting(None, "With coordinator, this process's number. Number 0 writes.", minimum=0)
    host_timeout: int = declare_setting(100, "The seconds of silence after which a host counts as lost.", minimum=1)
