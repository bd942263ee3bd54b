"""Files, tables and other libraries' graphs, read into a ``Graph``."""

from getm_scale.inputs.communities import read_communities
from getm_scale.inputs.prepared import open_graph, prepare_graph
from getm_scale.inputs.reading import as_graph, read_graph
from getm_scale.inputs.vocabulary import with_vocabulary
from getm_scale.inputs.word_vectors import read_word_vectors

__all__ = [
    "as_graph",
    "open_graph",
    "prepare_graph",
    "read_communities",
    "read_graph",
    "read_word_vectors",
    "with_vocabulary",
]
