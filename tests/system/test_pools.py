"""simple_one_for_one: instances, spawn, scale and rolling restarts."""

import shutil

from harness import actor, alive, argv, descendants, environment, eventually, pool, stays, supervisor, worker

ROOT = supervisor("root", "jobs")


def jobs(instances, options="", **keys):
    return ROOT, pool("jobs", "job", instances, **keys), actor("job", options)


def test_thirty_instances_start_side_by_side_and_stop_side_by_side(supd, folder):
    names = [f"job@{number}" for number in range(1, 31)]
    (folder / "hold").touch()
    tree = supd(*jobs(30, "--hold hold --linger linger"), wait=False)
    tree.expect_in_any_order(*(f"start {name}" for name in names))
    (folder / "hold").rename("linger")
    tree.wait_state("root")
    tree.take_notes()
    tree.ctl("--no-wait", "shutdown")
    tree.expect_in_any_order(*(f"stop {name}" for name in names))
    (folder / "linger").unlink()
    assert tree.wait_exit() == 0


def test_instances_that_start_together_each_get_their_own_output(supd):
    job = worker("job", 'echo "$SUPD_NAME"; exec sleep inf')
    tree = supd(ROOT, pool("jobs", "job", 40), job)
    for number in range(1, 41):
        tree.wait_output(f" job@{number} job@{number}\n")


def test_an_instance_that_cannot_be_executed_among_many_that_can_is_named(supd, folder):
    for number in set(range(1, 21)) - {12}:
        (folder / f"job-{number}").symlink_to(shutil.which("sleep"))
    job = worker("job", ["./job-${instance:id}", "inf"])
    tree = supd(ROOT, pool("jobs", "job", 20), job, wait=False)
    assert tree.wait_exit() == 1
    assert "job@12 could not be run: cannot run ./job-12: No such file" in tree.stderr()
    eventually(lambda: not any(map(alive, descendants())))  # supd does not wait to reap the one that failed


def test_instances_are_killed_under_one_deadline(supd):
    tree = supd(ROOT, pool("jobs", "job", 100), actor("job", "--stubborn", shutdown="500ms"))
    assert tree.terminate() == 0  # one by one, they would outlast the test's patience


def test_an_instance_knows_its_id_and_keeps_its_arguments_over_restarts(supd):
    job = worker("job", "actor queue-${instance:id}", ready={"fd": 3})
    tree = supd(ROOT, pool("jobs", "job"), job)
    assert tree.ctl("spawn", "jobs", "--name", "mail", "--", "two words", "$(id)").stdout == "job@mail\n"
    tree.wait_replaced("job@mail", tree.crash("job@mail"))
    tree.ctl("restart", "job@mail")
    assert argv(tree.pid("job@mail")) == ["actor", "queue-mail", "two words", "$(id)"]
    assert environment(tree.pid("job@mail"))["SUPD_INSTANCE"] == "mail"


def test_spawn_picks_a_free_id_and_refuses_one_that_is_taken_or_malformed(supd):
    tree = supd(*jobs(2))
    assert tree.ctl("spawn", "jobs").stdout == "job@3\n"
    assert "job@2" in tree.ctl("spawn", "jobs", "--name", "2", status=1).stderr
    assert tree.ctl("spawn", "jobs", "--name", "../up", status=None).returncode in (1, 2)
    assert "root" in tree.ctl("spawn", "root", status=1).stderr
    assert tree.children("jobs") == ["job@1", "job@2", "job@3"]


def test_a_failed_spawn_leaves_nothing_behind(supd):
    tree = supd(*jobs(0, "--fail journal"))
    tree.ctl("spawn", "jobs", status=1)
    assert tree.children("jobs") == []


def test_scale_adds_instances_and_takes_the_newest_first(supd):
    tree = supd(*jobs(2))
    first = tree.pid("job@1")
    tree.ctl("scale", "jobs", 4)
    assert sorted(tree.take_notes()) == ["start job@3", "start job@4"]
    tree.ctl("scale", "jobs", 1)
    assert tree.pids() == {"job@1": first}


def test_stop_removes_an_instance_and_a_restarted_pool_has_exactly_its_instances(supd):
    tree = supd(*jobs(2))
    tree.ctl("stop", "job@1")
    tree.ctl("spawn", "jobs", "--name", "extra")
    assert tree.children("jobs") == ["job@2", "job@extra"]
    tree.ctl("restart", "jobs")
    assert tree.children("jobs") == ["job@1", "job@2"]


def test_a_pools_default_intensity_grows_with_its_instances(supd):
    tree = supd(*jobs(8))
    for name in tree.children("jobs"):
        tree.wait_replaced(name, tree.crash(name))
    assert (tree.node("jobs")["intensity"], tree.node("jobs")["restarts"]) == (40, 0)


def test_each_instance_of_a_supervisor_is_a_subtree_of_its_own(supd):
    tenant = supervisor("tenant", "db", "app", strategy="rest_for_one")
    tree = supd(ROOT, pool("jobs", "tenant", 1), tenant, actor("db"), actor("app"))
    assert tree.ctl("spawn", "jobs", "--name", "acme").stdout == "tenant@acme\n"
    assert tree.take_notes() == ["start db@acme", "start app@acme"]
    tree.crash("db@acme")
    tree.expect("stop app@acme", "start db@acme", "start app@acme")
    tree.wait_state("app@acme")
    tree.ctl("stop", "tenant@1")
    assert tree.take_notes() == ["stop app@1", "stop db@1"]


def test_a_rolling_restart_has_each_instance_ready_before_it_touches_the_next(supd, folder):
    tree = supd(*jobs(2, "--hold hold"))
    (folder / "hold").touch()
    rolling = tree.ctl_later("restart", "jobs", "--rolling")
    tree.expect("stop job@1", "start job@1")
    stays(lambda: tree.take_notes() == [])
    (folder / "hold").unlink()
    tree.expect("ready job@1", "stop job@2", "start job@2", "ready job@2")
    assert rolling.wait() == 0


def test_a_rolling_restart_halts_at_the_first_instance_that_fails(supd, folder):
    tree = supd(*jobs(3, "--fail broken-%"))
    before = tree.pids()
    (folder / "broken-job@2").touch()
    assert "job@2" in tree.ctl("restart", "jobs", "--rolling", status=1).stderr
    assert tree.pid("job@1") != before["job@1"] and tree.pid("job@3") == before["job@3"]
