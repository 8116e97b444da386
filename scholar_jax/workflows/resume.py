"""The settings under which a fit continues from its checkpoint."""

import dataclasses

from scholar_jax.config.recorded import get_inherited_values
from scholar_jax.config.settings import Settings
from scholar_jax.distributed.multihost import broadcast_from_primary_host, initialize_distributed
from scholar_jax.training.checkpoints import read_recorded_settings


def inherit_checkpoint_settings(settings: Settings) -> Settings:
    """Fill the settings that the user left unset from the checkpoint in `settings.checkpoint_dir`, if there is one.

    Call it on every host, and before the corpus is counted, since the recorded settings include the tokeniser's.

    Args:
        settings: The settings as the user gave them.

    Returns:
        The settings to count the corpus and to fit with.
    """

    def read_inherited_values() -> dict:
        record = read_recorded_settings(settings.checkpoint_dir)
        return get_inherited_values(settings, *record) if record else {}

    with initialize_distributed(settings.cluster):
        return dataclasses.replace(settings, **broadcast_from_primary_host(settings.cluster, read_inherited_values))
