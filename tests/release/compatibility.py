"""What a later version may do to the release's JSON: add fields, and nothing else."""


def values_by_path(value, path="", varying=()):
    """Flattens JSON. Of a field named in `varying`, only the fact that it is there is kept."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from values_by_path("..." if key in varying else item, f"{path}/{key}", varying)
    elif isinstance(value, list):
        yield f"{path}/length", len(value)
        for index, item in enumerate(value):
            yield from values_by_path(item, f"{path}/{index}", varying)
    else:
        yield path, value


def assert_compatible(today, released, varying=()):
    __tracebackhide__ = True
    expected = dict(values_by_path(released, varying=varying))
    found = dict(values_by_path(today, varying=varying))
    assert {path: found.get(path, "(absent)") for path in expected} == expected
