"""From text to word counts: the tokeniser, languages and the vocabulary. It imports no JAX."""
