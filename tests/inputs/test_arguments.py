"""The input options that every command shares."""

from argparse import ArgumentParser

from getm_scale.commands._inputs import add_input_arguments, graph_from_arguments


def test_options_reach_the_reader(write, contents):
    parser = ArgumentParser()
    add_input_arguments(parser)
    files = [
        "--nodes",
        str(write("nodes.csv", "k,a,b,c\n1,the,red,x\n2,pear,,y\n")),
        "--edges",
        str(write("edges", "1 2\n")),
    ]
    args = parser.parse_args(
        [*files, "--id", "k", "--text", "a", "--text", "b", "--labels", "c", "--stop-words", "none"]
    )
    graph = graph_from_arguments(args)
    assert contents(graph) == (["1", "2"], {("1", "2")}, [{"the": 1, "red": 1}, {"pear": 1}])
    assert graph.annotations["label"].to_pylist() == ["x", "y"]
    assert graph_from_arguments(args, text=[]).n_words == 0
    placed = graph_from_arguments(args, vocabulary=["red"], stop_words=["the"])
    assert contents(placed)[2] == [{"red": 1}, {}] and placed.summary["unknown_words"] == 1
