"""A run's tables, with the names of clusters and topics beside their numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

from getm_scale.results.legend import named_clusters, named_topics

if TYPE_CHECKING:
    from getm_scale.estimators.base import GraphEstimator


def named_nodes(model: GraphEstimator) -> pa.Table:
    clusters = pa.array(model.labels_, mask=model.labels_ < 0)
    names = named_clusters(model.results_, model.names_)["name"].take(clusters)
    return model.results_.nodes.add_column(2, "cluster_name", names)


def named_tables(model: GraphEstimator) -> dict[str, pa.Table]:
    """``clusters``, ``topics`` (a row for each), ``nodes``, ``topic_words`` and the run's other tables."""
    others = dict(model.results_.tables)
    del others["clusters"]
    tables = {"clusters": named_clusters(model.results_, model.names_)}
    if "topics" in others:
        tables |= {"topics": named_topics(model.results_, model.names_), "topic_words": others.pop("topics")}
    return tables | {"nodes": named_nodes(model)} | others
