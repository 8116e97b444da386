"""A corpus whose topics, effects and wording are known, and whose names contain markup."""

import numpy as np
import pandas as pd

THEMES = ("farm", "navy", "bank")
WORDS = np.array([f"{theme}{a}{b}" for theme in THEMES for a in "abcd" for b in "klmno"])
PARTY = "party <i>$x^2$"
LEFT, RIGHT = "<b>left", "=right $\\frac$"
MARKUP = '</script><img src="http://127.0.0.1:9/" onerror="window.ran=1"><!-- {{ 7*7 }}'


def make_documents(size=360):
    """The right writes more about farms, and calls them ranches; the left says communes. The navy grows with time."""
    rng = np.random.default_rng(0)
    right, year = np.arange(size) % 2 == 1, rng.integers(2000, 2012, size)
    texts = []
    for is_right, age in zip(right, (year - 2000) / 11, strict=True):
        mix = rng.dirichlet([0.2 + 0.4 * is_right, 0.1 + 0.7 * age, 0.3])
        words = [*rng.choice(WORDS, 40, p=np.repeat(mix, 20) / 20), "the"]
        words += ["ranch" if is_right else "commune"] * rng.binomial(6, mix[0])
        words += ["liberty" if is_right else "equality"] * rng.binomial(3, 0.4)
        words += ["modem"] * rng.binomial(5, age) + ["pager"] * rng.binomial(5, 1 - age)
        texts.append(f"{' '.join(rng.permutation(words)[:12])} {MARKUP} {' '.join(rng.permutation(words))}")
    frame = pd.DataFrame({"id": [f"<u>{row}</u>" for row in range(size)], "text": texts, "year": year})
    frame["text"] = frame["text"].mask(frame.index == 1, "")  # so that rows and documents with words differ
    return frame.assign(**{PARTY: np.where(right, RIGHT, LEFT)}, speaker=np.arange(size) % 12)


def find_theme_topic(model, theme):
    """Return the topic of `model` with the highest mean deviation over the words of `theme`."""
    return int(model.components_[:, np.char.startswith(model.vocabulary_, theme)].mean(axis=1).argmax())


POLICY_THEMES = {
    "farm": "wheat",
    "navy": "ships",
    "bank": "loans",
    "fuel": "energy",
    "ward": "health care",
    "law": "jury",
}


def make_policy_documents(size=360):
    """Six themes, each with an English term. Senators of party R write more about fuel, and differ from each other."""
    rng = np.random.default_rng(0)
    words = [[f"{theme}{a}{b}" for a in "bcd" for b in "kmnpt"] + [term] * 3 for theme, term in POLICY_THEMES.items()]
    senators = np.arange(size) % 12
    priors = rng.uniform(0.1, 0.3, (12, 6)) + 0.6 * np.outer(np.arange(12) % 2, np.arange(6) == 3)
    texts = [
        " ".join(rng.choice(np.ravel(words), 60, p=np.repeat(rng.dirichlet(x), 18) / 18)) for x in priors[senators]
    ]
    columns = {"senator": [f"s{x}" for x in senators], "party": np.where(senators % 2, "R", "D")}
    return pd.DataFrame({"text": texts, **columns, "year": rng.integers(2000, 2020, size)})
