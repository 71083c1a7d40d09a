"""Free text: telling it from names and categories, and its words as TF-IDF features."""

import re
import unicodedata
from itertools import repeat
from typing import Any

import numpy as np
from scipy import sparse

from leansvm.files.tables.table import Table, Text

#: The commonest words are kept, up to this many for each column.
MAX_WORDS = 300_000

# Saved models rely on how these patterns cut a text.
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_SPACELESS = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_SIGN, _PAIR = re.compile(f"[{_SPACELESS}]"), re.compile(f"(?=([{_SPACELESS}]{{2}}))")
# Accents and vowel signs belong to their word. Any other sign is a word by itself.
_WORD = re.compile(r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff]+|\S")

_SAMPLE = 1000
_FEW_TEXTS = 20
# The mean words of a text: the least, and those up to which capitals mean that it is a name.
_LEAST_WORDS, _NAME_WORDS = 2.5, 6


def words_of(text: str) -> list[str]:
    """Its words in lower case. In a script without spaces, its signs and their pairs."""
    if text.isascii():
        return _WORD.findall(text.lower())
    text = unicodedata.normalize("NFKC", text).casefold()
    return _WORD.findall(_SIGN.sub(r" \g<0> ", text)) + _PAIR.findall(text)


def candidates(table: Table) -> list[str]:
    """The columns that look like free text, and that the user has not called anything else."""
    usable = table.columns.keys() - table.identifiers
    return [
        name
        for name, column in table.columns.items()
        if isinstance(column, Text)
        and name not in table.literal | table.prose
        and _is_prose(column, alone=not usable - {name})
    ]


def _is_prose(column: Text, alone: bool) -> bool:
    """With nothing else to learn from, short texts and titles count too."""
    texts = column.values[(column.counts > 0) & (column.values != "")]
    if len(texts) <= min(_FEW_TEXTS, len(column) / 2):
        return False
    texts = texts[:: len(texts) // _SAMPLE + 1].tolist()
    words = [word for text in texts for word in _SIGN.sub(r" \g<0> ", text).split()]
    words = [word for word in words if sum(map(str.isalpha, word)) > len(word) / 2]
    length, capitals = len(words) / len(texts), sum(word[0].isupper() for word in words)
    if alone:
        return length > 1.2
    return length >= (_NAME_WORDS if capitals > 0.7 * len(words) else _LEAST_WORDS)


def learn(column: Text) -> dict[str, Any]:
    """The rule for a column: its words, and the inverse frequency of each."""
    from sklearn.feature_extraction.text import TfidfTransformer

    words, counts = _counted(column)
    counts = counts[column.codes]
    frequencies = np.bincount(counts.indices, minlength=len(words))
    kept = np.sort(np.argsort(-frequencies, kind="stable")[:MAX_WORDS])
    if not len(kept := kept[frequencies[kept] > 0]):
        return {"kind": None, "reason": "empty"}
    idf = TfidfTransformer().fit(counts).idf_[kept].astype(float)
    return {"kind": "text", "words": words[kept].tolist(), "idf": idf}


def weighted(column: Text, rule: dict[str, Any]) -> sparse.csr_array:
    """Each row's features, of length 1. Unknown words count for nothing."""
    from sklearn.feature_extraction.text import TfidfTransformer

    words, counts = _counted(column)
    known = dict(zip(rule["words"], range(len(rule["words"])), strict=True))
    places = np.fromiter(map(known.get, words, repeat(-1)), np.int32, len(words))
    counts = counts[column.codes]
    own = places[counts.indices]
    parts = counts.data * (own >= 0).astype(float), own.clip(0), counts.indptr
    features = sparse.csr_array(parts, (len(column), len(known)))
    features.eliminate_zeros()
    features.sort_indices()
    weighting = TfidfTransformer(sublinear_tf=True)
    weighting.idf_ = rule["idf"]
    return weighting.transform(features, copy=False) if len(column) else features


def _counted(column: Text) -> tuple[np.ndarray, sparse.csr_array]:
    """The words of the distinct texts and their counts, found once for all parts of a table."""
    from sklearn.feature_extraction.text import CountVectorizer

    if "words" not in column.shared:
        counter = CountVectorizer(analyzer=words_of, dtype=np.float32)
        # It refuses to find no word at all. No row refers to this last text.
        counts = counter.fit_transform([*column.values, "."])
        column.shared["words"] = counter.get_feature_names_out(), sparse.csr_array(counts)
    return column.shared["words"]
