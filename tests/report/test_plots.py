import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from getm_scale import plots
from getm_scale.errors import InputError
from getm_scale.report import render_report

from .conftest import page_data


@pytest.mark.parametrize("plot", [plots.embedding, plots.network, plots.confusion, plots.composition])
@pytest.mark.parametrize("kind", ["getm", "vgraph"])
def test_dollar_signs_are_drawn_as_they_are(plot, kind, request):
    model = request.getfixturevalue(kind).set_names({0: r"$\nonsense^$"})  # as a formula, this would not parse
    assert plot(model)._repr_png_().startswith(b"\x89PNG")


def test_training_shows_the_history(getm):
    panels = plots.training(getm).axes
    for axes, key in zip(panels, ["graph", "text", "loss", "ari"], strict=True):
        assert list(axes.lines[0].get_ydata()) == [record[key] for record in getm.metrics_["history"]]


def test_model_selection_marks_the_choice(with_curves):
    assert [axes.lines[1].get_xdata()[0] for axes in plots.model_selection(with_curves).axes] == [4, 4, 4, 3]


@pytest.mark.parametrize("space", ["z", "eta", "theta"])
def test_an_embedding_is_its_pca_in_the_colours_of_the_report(getm, space):
    nodes, *centres = plots.embedding(getm, space).axes[0].collections
    expected = PCA(2).fit_transform(getm.embeddings()[space])
    np.testing.assert_allclose(pdist(nodes.get_offsets()), pdist(expected), atol=1e-2)
    assert [len(marks.get_offsets()) for marks in centres] == ([4] if space == "z" else [])
    clusters = page_data(render_report(getm))["clusters"]
    assert [to_hex(colour) for colour in nodes.get_facecolors()] == [clusters[n]["colour"] for n in getm.labels_]


def test_label_figures_count_the_nodes(getm):
    counts = pd.crosstab(getm.frame("nodes")["label"], getm.labels_).to_numpy()
    assert sorted(plots.confusion(getm).axes[0].images[0].get_array().tolist()) == sorted(counts.tolist())
    bars = plots.composition(getm).axes[0].containers
    assert sorted([bar.get_width() for bar in row] for row in bars) == sorted(counts.tolist())


def test_the_network_draws_linked_nodes_close(getm):
    nodes, links = plots.network(getm).axes[0].collections
    segments = np.array(links.get_segments())
    assert len(segments) == getm.metrics_["links"]
    assert np.linalg.norm(segments[:, 0] - segments[:, 1], axis=1).mean() < 0.6 * pdist(nodes.get_offsets()).mean()


def test_samples_are_stated(getm):
    for figure in (plots.network(getm, max_nodes=50), plots.embedding(getm, method="map", max_nodes=50)):
        assert figure.axes[0].get_title().endswith("50 of 300 nodes")


def test_a_figure_that_the_run_cannot_give_says_why(vgraph):
    with pytest.raises(InputError, match="no embedding 'theta'"):
        plots.embedding(vgraph, "theta")
    with pytest.raises(InputError, match="one number of clusters"):
        plots.model_selection(vgraph)
    vgraph.results_.nodes = vgraph.results_.nodes.drop_columns("label")
    with pytest.raises(InputError, match="no labels"):
        plots.confusion(vgraph)
