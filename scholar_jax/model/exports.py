"""The names that `scholar_jax.model` exports. None may also be the name of a module of that package."""

from scholar_jax.model.batch import Batch, Context
from scholar_jax.model.decoder import LinearLogits, additive_decoder
from scholar_jax.model.encoder import mlp_encoder, residual_encoder
from scholar_jax.model.functions import Variables, decode, encode, init_variables, predict_labels, word_bound
from scholar_jax.model.label_heads import log_linear_label_head, mlp_label_head
from scholar_jax.model.layers import batchnorm
from scholar_jax.model.network import Model, Parts, Terms
from scholar_jax.model.objective import loss
from scholar_jax.model.part import Label, Part, Sizes
from scholar_jax.model.penalties import Forward
from scholar_jax.model.priors import Gaussian, NormalPrior, logistic_normal_prior
from scholar_jax.model.sparse_ops import DenseCounts, SparseCounts

__all__ = [
    "Batch",
    "Context",
    "DenseCounts",
    "Forward",
    "Gaussian",
    "Label",
    "LinearLogits",
    "Model",
    "NormalPrior",
    "Part",
    "Parts",
    "Sizes",
    "SparseCounts",
    "Terms",
    "Variables",
    "additive_decoder",
    "batchnorm",
    "decode",
    "encode",
    "init_variables",
    "log_linear_label_head",
    "logistic_normal_prior",
    "loss",
    "mlp_encoder",
    "mlp_label_head",
    "predict_labels",
    "residual_encoder",
    "word_bound",
]
