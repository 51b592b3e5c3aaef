# shellcheck shell=sh
# Shared by tests/run and .ci/run, from the top of the checkout.

# stage NAME COMMAND...: runs it, and says how long it took. A failure ends the script.
stage() {
    stage_name=$1
    shift
    echo "== $stage_name"
    stage_began=$(date +%s)
    stage_status=0
    "$@" || stage_status=$?
    [ "$stage_status" = 0 ] && stage_verdict=passed || stage_verdict=FAILED
    echo "== $stage_name: $stage_verdict in $(($(date +%s) - stage_began)) s"
    [ "$stage_status" = 0 ] || exit "$stage_status"
}

# build DIRECTORY [CMAKE_OPTION...]
build() {
    cmake -DSUPD_TESTS=ON -DCMAKE_RULE_MESSAGES=OFF -B "$@" >/dev/null && cmake --build "$1" -j "$(nproc)"
}

# unit_tests DIRECTORY
unit_tests() {
    printf '%s\n' "$1"/unit/test_* | xargs -P "$(nproc)" -I PROGRAM sh -c 'echo PROGRAM; PROGRAM --no-intro'
}

# system_tests PROGRAMS TESTS. The tests mostly wait, so there are more of them at once than cores.
system_tests() {
    SUPD_BIN=$1 /usr/bin/python3 -m pytest -q -n $(($(nproc) < 4 ? 3 * $(nproc) : 12)) --durations=5 "$2"
}
