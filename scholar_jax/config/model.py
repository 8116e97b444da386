"""Settings of the model and of its training. The recipe fills in those declared `FROM_RECIPE`."""

from dataclasses import dataclass

from scholar_jax.config.fields import FROM_RECIPE, Section, declare_setting

WEIGHT_MATRICES = ("topics", "covariates", "interactions")


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Section):
    """The network and its loss."""

    num_topics: int = declare_setting(
        FROM_RECIPE,
        "The number of topics; 0 leaves only the covariates' deviations. Default: 20, or fewer for a small corpus.",
        minimum=0,
        maximum=5000,
    )
    prune_topics: bool = declare_setting(
        FROM_RECIPE, "Mark the topics that the corpus does not support as inactive, with no share.", version_1=False
    )
    fast_start: bool = declare_setting(
        True, "Compute the spectral start from the frequent words, in about half as many iterations.", version_1=False
    )
    alpha: tuple[float, ...] = declare_setting(
        FROM_RECIPE, "The Dirichlet parameter that the prior approximates: one value, or one a topic.", above=0
    )
    learn_prior: bool = declare_setting(
        FROM_RECIPE, "Learn each topic's prior mean and variance, starting from alpha's."
    )
    background: bool = declare_setting(True, "Start every document from the corpus's log word frequencies.")
    covariate_deviations: bool = declare_setting(True, "Give each covariate its own deviations from the background.")
    interactions: bool = declare_setting(False, "Add topic × covariate deviations.")
    covariate_embedding_dim: int = declare_setting(
        0, "Learn an embedding of the covariates of this size; 0 is off.", minimum=0
    )
    sparsity: float = declare_setting(0.0, "The strength of the sparsity prior; 0 is off, 1 is the paper's.", minimum=0)
    sparse_weights: tuple[str, ...] = declare_setting(
        WEIGHT_MATRICES, "The matrices under the sparsity prior.", choices=WEIGHT_MATRICES
    )
    topic_precision: float = declare_setting(
        FROM_RECIPE, "The precision of a normal prior on the topics' deviations.", minimum=0
    )
    covariate_precision: float = declare_setting(
        FROM_RECIPE, "The precision of a normal prior on the covariates' deviations and the interactions.", minimum=0
    )
    embedding_precision: float = declare_setting(
        FROM_RECIPE, "The precision of a normal prior that holds the word embeddings near their start.", minimum=0
    )
    networks: str = declare_setting(
        FROM_RECIPE,
        "The encoder and the label head: the paper's MLPs, or a residual encoder and a log-linear head.",
        choices=("residual", "paper"),
    )
    embedding_dim: int = declare_setting(FROM_RECIPE, "The size of the encoder's word embeddings.", minimum=1)
    hidden_layers: tuple[int, ...] = declare_setting(
        FROM_RECIPE, "The sizes of further layers in the encoder.", minimum=1
    )
    encoder_batchnorm_scale: float = declare_setting(
        FROM_RECIPE,
        "The standard deviation that a batchnorm gives the residual encoder's means; 0 is no batchnorm.",
        minimum=0,
        version_1=0.0,
    )
    train_word_vectors: bool = declare_setting(False, "Let training change the pretrained word vectors.")
    encode_labels: bool = declare_setting(FROM_RECIPE, "Show the labels to the encoder during training (Eq. 5).")
    label_embedding_dim: int = declare_setting(
        0, "With encode_labels, learn label embeddings of this size; 0 is off.", minimum=0
    )
    label_weight: float = declare_setting(
        FROM_RECIPE, "The weight of the labels' log-likelihood in the loss.", minimum=0
    )
    dropout: float = declare_setting(FROM_RECIPE, "The dropout rate in the encoder.", minimum=0, maximum=0.99)
    topic_dropout: float = declare_setting(
        FROM_RECIPE, "The dropout rate on the latent vector, before its softmax.", minimum=0, maximum=0.99
    )
    anneal_fraction: float = declare_setting(
        FROM_RECIPE,
        "The share of training over which the decoder's batchnorm fades; 0 is no batchnorm.",
        minimum=0,
        maximum=1,
    )
    keyword_weight: float = declare_setting(
        FROM_RECIPE,
        "The weight of the loss term that holds each keyword topic on its concept.",
        minimum=0,
        version_1=0.0,
    )
    num_samples: int = declare_setting(
        1, "Samples of the latent vector for each document and step.", minimum=1, maximum=100
    )


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Section):
    """Where training starts, and how it proceeds."""

    recipe: str = declare_setting(
        "default", "Values for the settings left unset: our best, or the paper's.", choices=("default", "paper")
    )
    seed: int = declare_setting(0, "The seed of every random choice.", minimum=0, below=2**32)
    word_vectors: str | None = declare_setting(
        None, "A file of pretrained vectors that initialise and fix the encoder's embeddings."
    )
    start: str = declare_setting(
        FROM_RECIPE, "Start the topics from rotated singular vectors, or at random.", choices=("spectral", "random")
    )
    shortlist_size: int = declare_setting(
        FROM_RECIPE,
        "In a much larger vocabulary, train this many words singly and the rest in classes; 0 trains all singly.",
        minimum=0,
        version_1=0,
    )
    ranking: str = declare_setting(
        FROM_RECIPE,
        "Order a topic's words so that they cover its documents, by deviation and support, or by deviation alone.",
        choices=("coverage", "support", "deviation"),
    )
    doc_topic_output: str = declare_setting(
        FROM_RECIPE,
        "What transform, the tables and the effects hold: fractions of each document's tokens, or θ of Eq. 1.",
        choices=("proportions", "theta"),
        version_1="theta",
    )
    epochs: int = declare_setting(FROM_RECIPE, "Passes over the documents.", minimum=1)
    batch_size: int = declare_setting(FROM_RECIPE, "Documents in a step, over all devices.", minimum=2)
    learning_rate: float = declare_setting(FROM_RECIPE, "Adam's learning rate.", above=0)
    learning_rate_decay: bool = declare_setting(
        FROM_RECIPE, "Warm the learning rate up, then let it fall along a cosine."
    )
    deviation_rate: float = declare_setting(
        FROM_RECIPE, "The deviations' learning rate, as a multiple of the others'.", above=0
    )
    momentum: float = declare_setting(FROM_RECIPE, "Adam's β₁.", minimum=0, below=1)
    dev_fraction: float = declare_setting(
        0.0, "The share of documents held out of training and measured.", minimum=0, below=1
    )
    group_copies: bool = declare_setting(
        True, "Keep the copies of a document on one side of the dev split.", version_1=False
    )
    epoch_choices: tuple[int, ...] = declare_setting(
        (), "Numbers of epochs to compare on the dev split; the best is then trained on all documents.", minimum=1
    )
    retrain_encoder: bool = declare_setting(
        False, "After training, fix the decoder and retrain the encoder without labels (§3.3)."
    )
    blind_shares: bool = declare_setting(
        True, "With covariates, read θ from the words alone, so that it can be regressed on metadata."
    )
