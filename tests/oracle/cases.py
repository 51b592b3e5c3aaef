"""Fixed scenarios. They hold no expectations: those come from OTP, as for a seed."""

from tree import SHORT, Supervisor, Worker as W, is_pool, subtree_pool, walk

CASES = {}


class Case:
    def __init__(self, name, root, script):
        self.name, self.root = name, root
        self.steps = [tuple(step.split()) for step in script.split(",") if step]

    def next_step(self, last):
        return self.steps.pop(0) if self.steps else ("shutdown",)


def features_of(root, script):
    """The smallest feature set that has all that a case uses."""
    nodes = [node for node, _ in walk(root)]
    if any(len(step.split()) == 4 for step in script.split(",")):  # only a spawn with an owner is so long
        return "owners"
    if "add " in script or "link " in script or any(subtree_pool(root, node.name) for node in nodes):
        return "extended"
    if any(is_pool(node) or getattr(node, "auto_shutdown", "never") != "never" for node in nodes):
        return "all"
    return "core"


def S(name, *children, **keys):
    return Supervisor(name, children=children, **keys)


def pool(name, template, **keys):
    return S(name, template, strategy="simple_one_for_one", **keys)


def case(name, script, *children, **keys):
    CASES[name] = (S("root", *children, **keys), script)


ALL, REST = {"strategy": "one_for_all"}, {"strategy": "rest_for_one"}
TRANSIENT, TEMPORARY = {"restart": "transient"}, {"restart": "temporary"}

# Shutdown order: pools, siblings, subtrees, mixed children, timeouts, and position against age.
case("order-pool", "spawn p x, spawn p y, spawn p z", pool("p", W("w", cleanup=50)))
case("order-siblings", "", W("a", cleanup=30), W("b", cleanup=30), W("c", cleanup=30))
case("order-subtrees", "", S("sup1", W("a"), W("b")), S("sup2", W("c", cleanup=100), W("d", cleanup=100)))
case("order-mixed", "", W("a"), S("sup1", W("b"), W("c")), W("d"), S("sup2", W("e")), W("f"))
case(
    "timeouts",
    "",
    W("patient", shutdown="infinity", cleanup=300),
    W("in_time", shutdown=2000, cleanup=300),
    W("too_slow", shutdown=SHORT, cleanup=2000),
    W("brutal", shutdown="brutal_kill"),
)
case("order-of-pools", "spawn sup2 x, spawn sup1 y", pool("sup1", W("a")), pool("sup2", W("b")))
case("order-not-age", "restart b, restart a", S("sup1", W("a")), S("sup2", W("b")))

# The rules in README.md.
case(
    "restart-types",
    "exit p, crash p, crash t, exit t, crash once",
    W("p"),
    W("t", **TRANSIENT),
    W("once", **TEMPORARY),
)
case("quiet-end", "exit t, crash once", W("a"), W("t", **TRANSIENT), W("once", **TEMPORARY), **ALL)
case("intensity", "crash a, crash b, crash c", W("a"), W("b"), W("c"), intensity=2, **ALL)
case("retry-one", "crash b, crash a", W("a"), W("b", failing_starts=(2, 3)), W("c"), intensity=3)
case("retry-all", "crash c", W("a"), W("b", failing_starts=(2,)), W("c"), **ALL)
case("retry-rest", "crash a", W("a"), W("b", failing_starts=(2,)), W("c"), **REST)
case(
    "retry-pool",
    "spawn p x, spawn p y, crash w@x, crash w@y",
    pool("p", W("w", failing_starts=(3,)), intensity=2),
)
case("retry-nested", "crash a", S("s", W("a", failing_starts=(2, 3)), intensity=0))
case("revived-all", "stop a, exit t, crash b", W("a"), W("t", **TRANSIENT), W("b"), **ALL)
case("revived-rest", "stop a, stop c, exit t, crash b", W("a"), W("b"), W("c"), W("t", **TRANSIENT), **REST)
case(
    "temporary-forgotten",
    "crash a, start once, stop once, restart s, stop once, start once, restart s, exit once, start once",
    S("s", W("a"), W("once", **TEMPORARY), **ALL),
)
case(
    "gave-up",
    "crash a, crash b, crash c, start t, start once",
    S("p", W("a"), intensity=0),
    S("t", W("b"), intensity=0, **TRANSIENT),
    S("once", W("c"), intensity=0, **TEMPORARY),
)
case("fresh-start", "stop b, crash a, crash a, crash a", S("s", W("a"), W("b"), intensity=1))
case("pool-lost", "spawn p x, spawn p y, crash w@x", pool("p", W("w"), intensity=0))
case("pool-instances", "spawn p x, stop w@*, crash w@x", pool("p", W("w"), intensity=0, instances=2))
case("first-start", "", W("a"), S("s", W("b"), W("c", failing_starts=(1,), **TEMPORARY)), W("d"))
case(
    "by-hand",
    "start a, stop a, stop a, start a, start a, restart b, stop s, start c, stop c",
    W("a", failing_starts=(2,)),
    W("b"),
    S("s", W("c")),
    intensity=0,
    **ALL
)
case("busy-absorbed", "crash c", W("a"), W("b", takes_down="a", cleanup=50), W("c"), intensity=1, **ALL)
case("busy-queued", "crash b", W("a"), W("b"), W("c", takes_down="a", cleanup=50), **REST)
case(
    "auto-any",
    "stop t, start t, crash t, crash once",
    W("a"),
    W("t", significant=True, **TRANSIENT),
    W("once", significant=True, **TEMPORARY),
    auto_shutdown="any_significant",
)
case(
    "auto-all",
    "exit t, start t, stop u, exit t",
    W("a"),
    W("t", significant=True, **TRANSIENT),
    W("u", significant=True, **TRANSIENT),
    auto_shutdown="all_significant",
)
case(
    "auto-sibling",
    "crash a",
    W("a"),
    W("once", significant=True, **TEMPORARY),
    auto_shutdown="any_significant",
    **ALL
)
case(
    "auto-permanent",
    "exit t",
    S("s", W("a"), W("t", significant=True, **TRANSIENT), auto_shutdown="any_significant"),
)
case(
    "auto-gave-up",
    "crash b",
    W("a"),
    S("s", W("b"), intensity=0, significant=True, **TRANSIENT),
    auto_shutdown="any_significant",
)

case(
    "added-last", "add x, add y, crash a, crash x, remove x, crash a", W("a"), spares=(W("x"), W("y")), **REST
)
case("added-lost", "add x, crash a, crash a", S("s", W("a"), spares=(W("x"),), intensity=1))
case(
    "added-fails",
    "add x, add y, stop y, remove y",
    W("a"),
    spares=(W("x", failing_starts=(1,)), W("y")),
    **ALL
)
case(
    "subtrees",
    "spawn p x, crash a@x, stop b@1, crash a@1, crash a@1, stop s@2, crash a@x",
    pool("p", S("s", W("a"), W("b", cleanup=20), intensity=1, **ALL), instances=2, intensity=1),
)
case(
    "link-chain",
    "link a b, link b c, link c a, crash a, crash a",
    W("a"),
    S("s", W("b"), W("after"), **REST),
    W("c", **TRANSIENT),
)
case("link-quiet", "link a b, exit a, link a b, restart a, link a b, unlink b a, kill a", W("a"), W("b"))
case(
    "owner-ends",
    "spawn p o1 a, spawn p o2 a, spawn p x, crash a, spawn p o3 a, exit a, spawn p o4 a, restart a,"
    "spawn p o5 a, kill a, spawn p o6 a, stop a",
    pool("p", W("w", **TEMPORARY)),
    W("a"),
)
case(
    "owner-linked",
    "spawn p o1 a, spawn p o2 a, spawn p o3 a, exit w@o1, crash w@o2, spawn p o4 a",
    pool("p", W("w", failing_starts=(4,), **TEMPORARY)),
    S("s", W("a"), W("after"), **REST),
)
case(
    "owner-traps",
    "spawn p o1 a, spawn p o2 a, spawn p o3 a, crash w@o1, exit w@o1, stop w@o2, exit a",
    pool("p", W("w", failing_starts=(3,), **TRANSIENT)),
    W("a", trap_exit=True),
)
case(
    "owner-chain",
    "spawn p o1 a, spawn p o2 w@o1, crash w@o2, spawn p o3 a, spawn p o4 w@o3, stop a",
    pool("p", W("w", **TEMPORARY)),
    W("a", trap_exit=True),
)
