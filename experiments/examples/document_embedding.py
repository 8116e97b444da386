"""A dense embedding of each document as a further input of the encoder.

JAX_NUM_CPU_DEVICES=4 python experiments/examples/document_embedding.py DOCUMENTS.parquet TOPICS CHECKPOINT_DIR
"""

import sys

import flax.linen as nn
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scholar_jax import Scholar
from scholar_jax.model import Batch, Context, Gaussian, Part, Parts, residual_encoder


def encoder_with_embedding(part: Part, batch: Batch, context: Context) -> Gaussian:
    posterior = residual_encoder(part, batch, context)
    # Zero at first, so that training still begins from the spectral initialization.
    readout = nn.Dense(part.settings.num_topics, use_bias=False, kernel_init=nn.initializers.zeros, name="readout")
    return posterior._replace(mean=posterior.mean + readout(batch.extras["embedding"]))


texts, topics, checkpoint_dir = pd.read_parquet(sys.argv[1])["text"], int(sys.argv[2]), sys.argv[3]
# Any (documents, features) array serves, such as a sentence transformer's.
embedder = make_pipeline(TfidfVectorizer(), TruncatedSVD(32, random_state=0), StandardScaler())
embedding = embedder.fit_transform(texts)

cluster = {"num_devices": 4, "checkpoint_dir": checkpoint_dir, "checkpoint_seconds": 0}
model = Scholar(num_topics=topics, parts=Parts(encoder=encoder_with_embedding), **cluster)
model.fit(texts, extras={"embedding": embedding})
for name, values in {"its own": embedding, "another document's": embedding[::-1]}.items():
    print(f"Perplexity with {name} embedding: {model.perplexity(texts, extras={'embedding': values}):.0f}")
