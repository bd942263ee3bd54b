"""Files, tables and other libraries' graphs, read into a ``Graph``."""

from getm_scale.inputs.reading import as_graph, read_graph
from getm_scale.inputs.vocabulary import with_vocabulary

__all__ = ["as_graph", "read_graph", "with_vocabulary"]
