import gzip

import pytest

from getm_scale.errors import InputError
from getm_scale.inputs import read_graph


@pytest.fixture
def write(tmp_path):
    """Save text or bytes under a name, gzipped if the name says so, and return the path."""

    def write(name, content):
        data = content.encode() if isinstance(content, str) else content
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return write


@pytest.fixture
def contents():
    """A graph as plain values: its ids, its links as sorted pairs of ids, and each node's word counts."""

    def contents(graph):
        ids, words = graph.ids.to_pylist(), graph.vocabulary.to_pylist()
        links, counts = graph.links.to_scipy(), graph.counts.to_scipy()
        assert links.has_canonical_format and counts.has_canonical_format
        assert (links != links.T).nnz == 0 and not links.diagonal().any()
        assert graph.links.values is None and counts.shape == (len(ids), len(words))
        pairs = {tuple(sorted((ids[one], ids[other]))) for one, other in zip(*links.nonzero(), strict=True)}
        bags = [{words[column]: row[column] for column in row.nonzero()[0]} for row in counts.toarray()]
        return ids, pairs, bags

    return contents


@pytest.fixture
def refusal():
    """The message with which reading fails, which must be one line."""

    def refusal(*arguments, read=read_graph, **options):
        with pytest.raises(InputError) as raised:
            read(*arguments, **options)
        assert "\n" not in str(raised.value)
        return str(raised.value)

    return refusal
