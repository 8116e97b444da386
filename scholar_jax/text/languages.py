"""Language names and scripts."""

import tomllib
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import Any

from scholar_jax.errors import ScholarError

_NAMES = """af:afrikaans ar:arabic bg:bulgarian bn:bengali br:breton ca:catalan cs:czech da:danish de:german el:greek
en:english eo:esperanto es:spanish et:estonian eu:basque fa:persian fi:finnish fr:french ga:irish gl:galician
gu:gujarati ha:hausa he:hebrew hi:hindi hr:croatian hu:hungarian hy:armenian id:indonesian it:italian ja:japanese
ko:korean ku:kurdish la:latin lt:lithuanian lv:latvian mr:marathi ms:malay nl:dutch no:norwegian pl:polish
pt:portuguese ro:romanian ru:russian sk:slovak sl:slovenian so:somali st:sotho sv:swedish sw:swahili th:thai
tl:tagalog tr:turkish uk:ukrainian ur:urdu vi:vietnamese yo:yoruba zh:chinese zu:zulu
is:icelandic sr:serbian ta:tamil"""
CODES = {entry[3:]: entry[:2] for entry in _NAMES.split()}  # the languages that have a stop list

# Scripts, as ranges for a character class.
HAN, KANA, THAI = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af", "\u3041-\u30fa\u30fc-\u30ff", "\u0e01-\u0e4e"
HANGUL = "\u1100-\u11ff\uac00-\ud7a3"


def get_language_name(name_or_code: str) -> str:
    """Return the name of the language with a stop list that `name_or_code` identifies, or raise a `ScholarError`."""
    query = name_or_code.strip().lower()
    for name, code in CODES.items():
        if query in (name, code):
            return name
    nearest = get_close_matches(query, CODES, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Give `none` or one of: {', '.join(sorted(CODES))}."
    raise ScholarError(f"There is no stop list for the language {name_or_code!r}. {advice}")


@cache
def read_word_lists(file_name: str) -> dict[str, Any]:
    """Return the contents of the TOML file `file_name` that is embedded in the package."""
    return tomllib.loads(files("scholar_jax.data").joinpath("embedded", file_name).read_text(encoding="utf-8"))
