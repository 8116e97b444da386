"""scikit-learn's common checks of `Scholar`. Each shape of data compiles anew, so the tests run only the API checks.

python experiments/estimator_checks.py
"""

import sys
import warnings
from collections import Counter

from sklearn.utils.estimator_checks import check_estimator

from scholar_jax import Scholar

_DIFFERENT_MESSAGE = "The input is refused with a ScholarError, whose text is not the one that the check matches."
_NO_FIXED_WIDTH = "There is no n_features_in_: X may be text, a frame, or counts over another vocabulary."
_NO_ARRAY_PROTOCOL = "X is refused if it is not iterable and has only __array__."
EXPECTED_FAILURES = {
    "check_n_features_in": _NO_FIXED_WIDTH,
    "check_n_features_in_after_fitting": _NO_FIXED_WIDTH,
    "check_positive_only_tag_during_fit": _DIFFERENT_MESSAGE,
    "check_complex_data": _DIFFERENT_MESSAGE,
    "check_estimators_empty_data_messages": _DIFFERENT_MESSAGE,
    "check_estimators_nan_inf": _DIFFERENT_MESSAGE,
    "check_fit2d_1sample": _DIFFERENT_MESSAGE,
    "check_fit2d_1feature": _DIFFERENT_MESSAGE,
    "check_fit2d_predict1d": _DIFFERENT_MESSAGE,
    "check_classifier_data_not_an_array": _NO_ARRAY_PROTOCOL,
    "check_transformer_data_not_an_array": _NO_ARRAY_PROTOCOL,
    "check_dtype_object": "An array of objects is read as texts or lists of tokens, not as counts.",
    "check_classifiers_train": "It requires 83% accuracy on points in a plane, after the 1 step that is taken here.",
    "check_classifiers_regression_target": "A continuous y is a real-valued label, not an error.",
    "check_supervised_y_2d": "Each column of y is a label, so a single column needs no conversion warning.",
}


def run_checks(*, api_only: bool) -> list[dict]:
    """Return the result of each check, or with `api_only` of each check of the estimator API."""
    estimator = Scholar(
        recipe="paper", num_topics=2, embedding_dim=2, epochs=1, dropout=0, topic_dropout=0, anneal_fraction=0
    )
    with warnings.catch_warnings(action="ignore"):
        return check_estimator(estimator, legacy=not api_only, expected_failed_checks=EXPECTED_FAILURES, on_fail=None)


if __name__ == "__main__":
    results = run_checks(api_only=False)
    for result in results:
        print(result["status"], result["check_name"], " ".join(str(result["exception"] or "").split())[:300])
    print(dict(Counter(result["status"] for result in results)))
    sys.exit(any(result["status"] == "failed" for result in results))
