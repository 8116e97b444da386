"""A launcher to copy and edit: every command of scholar-jax, with a custom decoder and a flagfile.

python experiments/examples/launcher.py train --flagfile=experiments/examples/launcher.flags --output_dir=out
python experiments/examples/launcher.py infer --parts=launcher:PARTS --model_dir=out --data=new.csv
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from scholar_jax.cli.main import main
from scholar_jax.model import Batch, Context, Part, Parts


class MixtureDecoder(nn.Module):
    """Mixes the topics' word distributions, as LDA does. The built-in decoder adds their logits."""

    temperature: float = 1.0

    @nn.compact
    def __call__(self, part: Part, shares: Array, batch: Batch, context: Context) -> Array:
        deviations = self.param("topics", nn.initializers.xavier_uniform(), (shares.shape[1], part.sizes.words))
        background = part.constant("background", (part.sizes.words,))
        return jnp.log(shares @ nn.softmax(background + deviations / self.temperature))


PARTS = Parts(decoder=MixtureDecoder())

if __name__ == "__main__":
    main()
