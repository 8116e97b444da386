"""The part of a report that says how it was made: preprocessing, settings, a methods paragraph and the citation."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from scholar_jax.analysis.effects.clusters import COPY_CLUSTER
from scholar_jax.analysis.topic_metrics import find_top_words
from scholar_jax.config.model import ModelSettings, TrainingSettings
from scholar_jax.config.tables import MetadataSettings
from scholar_jax.config.text import TextSettings
from scholar_jax.data.corpus import Corpus
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.io.documents import DocumentBatch
from scholar_jax.text.keywords import read_keywords
from scholar_jax.text.languages import CODES
from scholar_jax.text.vocabulary import EXAMPLES, DocumentFrequencyCounter
from scholar_jax.workflows.report_data import ReportData
from scholar_jax.workflows.report_regressions import Estimates
from scholar_jax.workflows.wording import SupportedWording

CITATION = (
    "Dallas Card, Chenhao Tan and Noah A. Smith. 2018. Neural Models for Documents with Metadata. "
    "In Proceedings of the 56th Annual Meeting of the Association for Computational Linguistics."
)
_MAX_RECOUNTED_DOCUMENTS = 500  # tokenised again, to list what a corpus counted over a known vocabulary dropped
_PATH_SETTINGS = ("word_vectors", "stop_words_file", "covariate_vectors")


def list_dropped_words(data: ReportData) -> dict[str, list[str]]:
    """Return the most frequent words that the corpus of `data` dropped, by cause.

    Without excerpts, rare words are omitted, since one that a single document has may identify a person.
    """
    if dropped := data.corpus.notes.get("dropped"):
        causes = {"stop_words": "Stop words", "too_common": "In too many documents"}
        causes |= {"too_rare": "Too rare"} if data.options.excerpts else {}
        return {cause: dropped[key] for key, cause in causes.items() if dropped[key]}
    sample, preprocessor = data.sample, data.fitted.preprocessor
    texts = sample.read_texts(range(0, len(sample), 1 + len(sample) // _MAX_RECOUNTED_DOCUMENTS))
    if not texts:
        return {}
    frequency_counter = DocumentFrequencyCounter(preprocessor.tokenizer)
    blocks, words = (
        frequency_counter.add(DocumentBatch([text[:20_000] for text in texts])),
        list(frequency_counter.counter.columns),
    )
    frequency = sum(np.bincount(block.indices, minlength=len(words)) for block in blocks)
    unknown = [words[column] for column in np.argsort(-frequency) if words[column] not in preprocessor.columns]
    stopped = [word for word, _ in frequency_counter.counter.stopped.most_common(EXAMPLES)]
    by_cause = {"Stop words": stopped, "Not in the vocabulary": unknown[:EXAMPLES] if data.options.excerpts else []}
    return {cause: examples for cause, examples in by_cause.items() if examples}


def list_most_frequent_words(corpus: Corpus) -> list[tuple[str, float]]:
    """Return the words that occur in the most documents of `corpus`, each with that fraction of the documents."""
    frequency = np.bincount(corpus.counts.indices, minlength=len(corpus.vocabulary))
    words = [word for word in find_top_words(frequency[None], EXAMPLES)[0] if frequency[word] > 1]
    return [(corpus.vocabulary[word], frequency[word] / len(corpus)) for word in words]


def format_settings(fitted: FittedModel) -> dict[str, str]:
    """Return the settings of `fitted` as text. Paths are reduced to file names, since the page is shared."""
    formatted = {}
    for section in (MetadataSettings, ModelSettings, TrainingSettings, TextSettings):
        for field in dataclasses.fields(section):
            if (value := getattr(fitted.settings, field.name)) not in (None, ()):
                items = value if isinstance(value, tuple) else [value]
                texts = [Path(item).name if field.name in _PATH_SETTINGS else str(item) for item in items]
                formatted[field.name] = ", ".join(texts[:200]) + ", …" * (len(texts) > 200)
    return formatted


def _join_names(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _describe_clusters(cluster: str | None, num_clusters: int | None = None) -> str:
    if cluster is None:
        return "with documents taken as independent"
    unit = "groups of copies" if cluster == COPY_CLUSTER else cluster
    return f"with errors clustered by {unit}{f' ({num_clusters:,} clusters)' if num_clusters else ''}"


def _describe_sample(estimates: Estimates) -> str:
    row = estimates.table.filter(["documents", "clusters"]).iloc[0]
    return f"over {row['documents']:,} documents, {_describe_clusters(estimates.cluster, row.get('clusters'))}"


def describe_regression(estimates: Estimates) -> str:
    """Return a caption with the formula, documents and clusters of `estimates`."""
    omitted = f" {estimates.num_omitted_levels:,} rarer levels are not shown." * bool(estimates.num_omitted_levels)
    return f"Regression on {estimates.formula}, {_describe_sample(estimates)}.{omitted}"


def describe_wording(column: str, wording: SupportedWording, confidence: float) -> str:
    """Return a sentence about the tests behind `wording`, which compare the levels of `column` at `confidence`."""
    return (
        f"The rate of each word was compared between each level of {column} and the other documents, "
        f"{_describe_clusters(wording.cluster)}; only differences significant at a false discovery rate of "
        f"{100 * (1 - confidence):g}% are reported."
    )


def describe_shares(data: ReportData) -> str:
    """Return the definitions of the columns `share` and `coverage` of `data.topics`."""
    documents = "the training documents" if data.is_training_page else f"{len(data.sample.nonempty_rows):,} documents"
    quantity = "fraction of a document's tokens in the topic" if data.fitted.outputs_proportions else "topic's weight θ"
    return (
        f"A share is the {quantity}, averaged over {documents} with equal weights. "
        "Coverage is the part of a topic that lies in documents with at least two of its top 10 words."
    )


def _describe_vocabulary(fitted: FittedModel, has_stop_list: bool) -> Iterator[str]:
    settings, tokenizer, summary = fitted.settings, fitted.preprocessor.tokenizer, fitted.summary
    sources = [name.title() for name in tokenizer.language if name in CODES and has_stop_list]
    sources += ["our own words"] * bool(settings.stop_words or settings.stop_words_file)
    num_stop_words = len(tokenizer.stop_words.union(*tokenizer.language_stop_words))
    steps = [f"a stop list of {num_stop_words:,} words ({_join_names(sources)}) was applied"] if sources else []
    steps += ["words were stemmed"] * tokenizer.stem
    steps += [f"{len(tokenizer.phrases):,} two-word phrases were joined"] * bool(tokenizer.phrases)
    if settings.min_doc_count:
        steps.append(f"words in fewer than {settings.min_doc_count:,} documents were dropped")
    if settings.max_doc_share:
        steps.append(f"words in more than {100 * settings.max_doc_share:g}% of the documents were dropped")
    yield f"The vocabulary had {len(fitted.vocabulary):,} words{f' after {_join_names(steps)}' if steps else ''}."
    if "min_document_frequency" in summary:
        low, high = (int(summary[f"{end}_document_frequency"]) for end in ("min", "max"))
        yield f"Each of them occurred in at least {low:,} and at most {high:,} of the training documents."


def _describe_model(fitted: FittedModel, has_dev_split: bool) -> Iterator[str]:
    settings, metadata = fitted.settings, fitted.metadata
    if fitted.embedding_arrays:
        encoder = fitted.sentence_encoder
        source = f"from {Path(encoder.name).name} (revision {encoder.revision})" if encoder else "that we supplied"
        yield f"The topics were anchored to clusters of the documents' words and embeddings {source}."
    if settings.keywords:
        concepts = [f"{name} ({', '.join(words)})" for name, words in read_keywords(settings.keywords).items()]
        yield f"Keywords guided the topics {_join_names(concepts)}."
    if metadata.labels:
        subject = "network's topic weights θ" if fitted.embedding_arrays else "topics"
        yield f"The {subject} were trained to predict {_join_names([x.name for x in metadata.labels])}."
    if metadata.covariates:
        scope = ", overall and within each topic" * settings.interactions
        dimensions = settings.covariate_embedding_dim
        embedding = f", through a learned embedding of {dimensions} dimensions" * bool(dimensions)
        yield f"Word choice could vary with {_join_names([x.name for x in metadata.covariates])}{scope}{embedding}."
    if settings.prevalence:
        yield f"The prior over topics followed the formula {settings.prevalence}."
    dev_split = f", with {settings.dev_fraction:.0%} of the documents held out" * has_dev_split
    yield (
        f"Training used the {settings.recipe} recipe for {settings.epochs:,} epochs in batches of "
        f"{settings.batch_size:,}, from seed {settings.seed}{dev_split}."
    )
    if fitted.edits:
        yield from (edit["description"] for edit in fitted.edits)
        yield f"The final model has {settings.num_topics:,} topics."
    if num_inactive := int((~fitted.active_topics).sum()):
        yield f"Of the {settings.num_topics:,} topics, {num_inactive:,} had no share and are not reported."
    if fitted.outputs_proportions:
        target = "those clusters, with a prior from its embedding" if fitted.embedding_arrays else "the trained model"
        yield (
            "A topic's share of a document is the expected fraction of its tokens in that topic, under word "
            f"distributions fitted by EM to {target}."
        )


def _describe_corpus(data: ReportData) -> Iterator[str]:
    summary = data.corpus.summary
    exclusion = f", less {summary['empty_documents']:,} with no word of the vocabulary" * bool(
        summary["empty_documents"]
    )
    sample = f"a random {len(data.sample):,} of " * (len(data.sample) < len(data.corpus))
    yield f"We analysed {sample}{summary['documents']:,} documents{exclusion}."
    if summary["boilerplate"]:
        yield "Passages that recurred across many documents were removed before counting."
    if summary["copies"]:
        yield f"Copies and near copies of earlier documents ({summary['copies']:,}) were kept."


def _describe_tests(data: ReportData) -> Iterator[str]:
    regressions = {estimates.formula: estimates for estimates in (*data.contrasts, *data.curves)}
    if regressions:
        clauses = []
        for formula, estimates in regressions.items():
            num_missing = len(data.sample.nonempty_rows) - estimates.table["documents"].iloc[0]
            exclusion = f", leaving out {num_missing:,} with missing values" * int(num_missing > 0)
            clauses.append(f"{formula} ({_describe_sample(estimates)}{exclusion})")
        yield (
            "Topic shares, inferred from each document's "
            f"{'words and embedding' if data.fitted.embedding_arrays else 'words'} alone"
            f"{' by a refit of the topics without labels' * data.is_refitted}, were regressed on "
            f"{' and, separately, on '.join(clauses)}."
        )
        estimators = sorted({"CR2" if estimates.cluster else "HC2" for estimates in regressions.values()})
        yield (
            f"The {100 * data.options.confidence:g}% intervals use {' or '.join(estimators)} standard errors and "
            "Satterthwaite degrees of freedom."
        )
    if data.contrasts:
        is_tested = any(estimates.table["p_adjusted"].notna().any() for estimates in data.contrasts)
        adjustment = ", and their p-values were adjusted across topics by the Benjamini–Hochberg method" * is_tested
        yield f"Differences come from a linear model{adjustment}."
    if data.curves:
        yield "Curves were fitted on the logit scale."
    yield from (describe_wording(name, wording, data.options.confidence) for name, wording in data.wording.items())


def format_methods_paragraph(data: ReportData, metrics: Mapping[str, Any]) -> str:
    """Return prose about the model and the analyses in `data`. `metrics` are the training run's, as far as known."""
    fitted, settings, preprocessing = data.fitted, data.fitted.settings, metrics.get("preprocessing")
    num_documents = fitted.summary.get("num_documents")
    # Counts that were given as a matrix have been through no stop list of ours.
    has_stop_list = bool(preprocessing["dropped"]["stop_words"] if preprocessing else data.corpus.records.texts)
    if preprocessing and num_documents is None:
        num_documents = preprocessing["documents"] - preprocessing["empty_documents"]
    size = f" with {settings.num_topics:,} topics{f' to {int(num_documents):,} documents' if num_documents else ''}"
    introduction = (
        f"We fitted a SCHOLAR topic model (Card, Tan and Smith, 2018){size * (not fitted.edits)}, "
        f"using scholar-jax {version('scholar-jax')}."
    )
    has_dev_split = bool(settings.dev_fraction and not settings.epoch_choices)
    model = [*_describe_vocabulary(fitted, has_stop_list), *_describe_model(fitted, has_dev_split)]
    return " ".join([introduction, *model, *_describe_corpus(data), *_describe_tests(data)])


def select_measures(metrics: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Return the main held-out measures in `metrics`, for each split that has them."""
    names = {"completion_perplexity": "completion perplexity", "npmi": "coherence (NPMI)", "accuracy": "accuracy"}
    return {
        split: {label: metrics[split][name] for name, label in names.items() if metrics[split].get(name) is not None}
        for split in ("dev", "test")
        if metrics.get(split)
    }
