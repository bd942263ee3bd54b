"""Choose the words to keep."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from getm_scale.csr import Csr
from getm_scale.errors import InputError
from getm_scale.graph import Graph
from getm_scale.inputs.chunks import WordChunk
from getm_scale.inputs.streams import open_text, reading
from getm_scale.inputs.tokenizer import has_word_length, normalise

StopWords = str | PathLike[str] | Iterable[str] | None

DEFAULT_MAX_DF = 0.75
DEFAULT_MAX_WORDS = 50_000
_TALLY_ROWS = 4_000_000  # how many (word, frequency) rows may wait to be summed


@dataclass(frozen=True)
class TextOptions:
    """Which words to keep. The fields are JSON values and keywords of ``read_graph``."""

    stop_words: Sequence[str]
    min_df: int | None = None
    max_df: float | None = None
    max_words: int = DEFAULT_MAX_WORDS

    def __post_init__(self) -> None:
        if self.min_df is not None and not (self.min_df >= 1 and self.min_df % 1 == 0):
            raise InputError(f"--min-df is a number of texts, 1 or more, not {self.min_df}")
        if self.max_df is not None and not 0 < self.max_df <= 1:
            raise InputError(f"--max-df is a share of the texts, above 0 and at most 1, not {self.max_df}")
        if self.max_words < 1:
            raise InputError(f"--max-words must be 1 or more, not {self.max_words}")

    def allows(self, words: pa.Array) -> np.ndarray:
        is_stop_word = pc.is_in(words, pa.array(self.stop_words, pa.string())).to_numpy(zero_copy_only=False)
        return has_word_length(words) & ~is_stop_word


def load_stop_words(choice: StopWords, encoding: str) -> list[str]:
    """The words of a list, of a file, or of languages such as ``"en,de"``."""
    if choice is None or (isinstance(choice, str) and choice.lower() == "none"):
        return []
    if isinstance(choice, PathLike) or (isinstance(choice, str) and Path(choice).is_file()):
        with reading(choice), open_text(Path(choice), encoding) as lines:
            choice = [word for line in lines if not line.startswith("# ") for word in line.replace(",", " ").split()]
    elif isinstance(choice, str):
        choice = [word for language in choice.split(",") for word in _language_stop_words(language.strip())]
    return sorted({normalise(word) for word in choice})


def _language_stop_words(language: str) -> Iterable[str]:
    if language.lower() in ("en", "english"):
        # The ISO list for English is four times as long and holds words such as "computer" and "research".
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return ENGLISH_STOP_WORDS
    import stopwordsiso

    if not stopwordsiso.has_lang(language.lower()):
        codes = " ".join(sorted(stopwordsiso.langs()))
        raise InputError(f"--stop-words {language}: neither a file, nor none, nor one of the languages {codes}")
    # Words are split at apostrophes, so "l'" has to stop "l".
    return [part for word in stopwordsiso.stopwords(language.lower()) for part in word.split("'") if part]


class WordTally:
    """In how many texts each word occurs, over any number of chunks."""

    def __init__(self) -> None:
        self.n_texts = 0
        self._table = pa.schema({"word": pa.string(), "texts": pa.int64()}).empty_table()
        self._summed_rows = 0

    def add(self, chunk: WordChunk) -> None:
        self.n_texts += chunk.n_texts_with_words
        rows = pa.table([chunk.words, chunk.frequencies.astype(np.int64)], self._table.schema.names)
        self._table = pa.concat_tables([self._table, rows])
        if len(self._table) > 2 * self._summed_rows + _TALLY_ROWS:
            self._sum()

    def _sum(self) -> None:
        sums = self._table.group_by("word", use_threads=False).aggregate([("texts", "sum")])
        self._table = pa.table({"word": sums["word"], "texts": sums["texts_sum"]})
        self._summed_rows = len(self._table)

    def vocabulary(self, options: TextOptions) -> tuple[pa.Array, int]:
        """The words to keep, commonest first and alphabetical among equals, and how many the limits drop."""
        self._sum()
        words = self._table.filter(options.allows(self._table["word"].combine_chunks()))
        frequency = words["texts"].to_numpy()
        min_df = options.min_df or (1 if self.n_texts < 20 else 2 if self.n_texts < 150 else 3)
        max_df = options.max_df or (1 if self.n_texts < 20 else DEFAULT_MAX_DF)
        within = (frequency >= min_df) & (frequency <= max_df * self.n_texts)
        if within.any():
            words = words.filter(within)
        elif len(words) and (options.min_df or options.max_df):
            raise InputError(
                f"no word is in at least {min_df} and at most {max_df:.0%} of the {self.n_texts:,} texts: "
                "lower --min-df or raise --max-df"
            )
        words = words.sort_by([("texts", "descending"), ("word", "ascending")])
        kept = pa.concat_arrays([words["word"].combine_chunks()[: options.max_words]])
        return kept, len(frequency) - len(kept)


def count_unknown(chunk: WordChunk, vocabulary: pa.Array, options: TextOptions) -> int:
    """How many tokens are words that the vocabulary lacks, stop words aside."""
    unknown = options.allows(chunk.words) & ~pc.is_in(chunk.words, vocabulary).to_numpy(zero_copy_only=False)
    return int(np.diff(chunk.word_starts)[unknown].sum())


def as_vocabulary(words: pa.Array | Iterable[str]) -> pa.Array:
    """Distinct words as an Arrow array. A mapping gives each word's column, as scikit-learn's ``vocabulary_`` does."""
    if isinstance(words, dict):
        words = sorted(words, key=words.__getitem__)
    vocabulary = words.cast(pa.string()) if isinstance(words, pa.Array) else pa.array(map(str, words), pa.string())
    if len(vocabulary.unique()) < len(vocabulary):
        repeated = next(row["values"] for row in vocabulary.value_counts().to_pylist() if row["counts"] > 1)
        raise InputError(f"the vocabulary holds {repeated!r} more than once")
    return vocabulary


def with_vocabulary(graph: Graph, words: pa.Array | Iterable[str]) -> Graph:
    """The graph with its counts over another vocabulary, such as a fitted model's."""
    vocabulary = as_vocabulary(words)
    if vocabulary.equals(graph.vocabulary):
        return graph
    missing = vocabulary.filter(pc.invert(pc.is_in(vocabulary, graph.vocabulary))).to_pylist()
    may_be_lost = graph.summary.get("dropped_words") or graph.summary.get("unknown_words")
    if lost := missing if may_be_lost else sorted({*missing} & {*graph.text_options.get("stop_words", [])}):
        raise InputError(
            f"the graph was read with its own choice of words, which lacks {len(lost):,} of the model's, such as "
            f"{lost[0]!r}: read it with model.read_graph, or prepare it again with --words-of and the run"
        )
    counts = graph.counts.to_scipy()
    places = pc.index_in(graph.vocabulary, vocabulary).fill_null(-1).to_numpy()
    known = np.flatnonzero(places >= 0)
    moves = scipy.sparse.csr_array(
        (np.ones(len(known), np.float32), (known, places[known])), (len(places), len(vocabulary))
    )
    summary = graph.summary | {"unknown_words": round(counts[:, places < 0].data.sum(dtype=np.float64))}
    return replace(
        graph, counts=Csr.from_scipy(counts @ moves).to(graph.counts.device), vocabulary=vocabulary, summary=summary
    )
