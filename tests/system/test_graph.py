"""supctl graph."""

import json

from harness import actor, run, supervisor

TREE = (
    supervisor("root", "db", "web", "end", strategy="rest_for_one"),
    supervisor("web", "app", strategy="one_for_all"),
    actor("db", links=["app"]),
    actor("app"),
    actor("end", monitors=["db"]),
)


def laid_out(text):
    """The labels and the edges, as Graphviz itself reads them."""
    result = run("dot", "-Tjson", input=text)
    assert result.stderr == ""
    graph = json.loads(result.stdout)
    names = [node["name"] for node in graph["objects"]]
    edges = [(names[edge["tail"]], names[edge["head"]], edge.get("label", "")) for edge in graph["edges"]]
    return {node["name"]: node["label"] for node in graph["objects"]}, sorted(edges)


def test_graphviz_draws_the_tree_with_each_link_once_and_the_monitors(supd):
    labels, edges = laid_out(supd(*TREE).ctl("graph").stdout)
    assert labels["root"] == r"root\nrest_for_one"
    assert edges == [
        ("db", "app", "link"),
        ("end", "db", "monitor"),
        ("root", "db", ""),
        ("root", "end", ""),
        ("root", "web", ""),
        ("web", "app", ""),
    ]


def test_mermaid_has_the_same_edges_and_the_states(supd):
    tree = supd(*TREE)
    tree.ctl("stop", "web")
    lines = [line.strip() for line in tree.ctl("graph", "--format", "mermaid").stdout.splitlines()]
    assert lines[0] == "flowchart TD"
    assert [line.partition(":::")[0] for line in lines[1:6]] == [
        'n0["root<br>rest_for_one"]',
        'n1(["db"])',
        'n2["web<br>one_for_all<br>stopped"]',
        'n3(["app<br>stopped"])',
        'n4(["end"])',
    ]
    assert {"n0 --> n1", "n2 --> n3", "n4 -. monitor .-> n1"} <= set(lines)


def test_the_graph_of_a_subtree_leaves_out_what_leads_out_of_it(supd):
    graph = json.loads(supd(*TREE).ctl("graph", "web", "--json").stdout)
    assert graph["edges"] == [{"from": "web", "to": "app", "kind": "supervises"}]


def test_the_graph_shows_through_a_supervisor_process(supd, folder):
    (folder / "inner.toml").write_text(actor("a", links=["b"]) + actor("b"))
    tree = supd(actor("a"), supervisor("sub", file="inner.toml"))
    assert laid_out(tree.ctl("graph").stdout)[1] == [
        ("root", "a", ""),
        ("root", "sub", ""),
        ("sub", "sub/a", ""),
        ("sub", "sub/b", ""),
        ("sub/a", "sub/b", "link"),
    ]
