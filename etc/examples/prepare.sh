# shellcheck shell=sh
# Functions for the examples' scripts, which source this file from the top directory of the checkout.

# prepare [PACKAGE_GROUP...]: installs missing packages, builds, and sets $programs to the directory of supd
# and supctl. If $SUPD_BIN names such a directory, nothing is installed or built.
prepare() {
    if [ -z "${SUPD_BIN:-}" ]; then
        packaging/install-deps build "$@"
        echo "Building supd and supctl. The first time, this takes a few minutes." >&2
        cmake -B build >/dev/null
        cmake --build build -j "$(nproc)" --target supd supctl >build/log 2>&1 || {
            cat build/log >&2
            exit 1
        }
    fi
    programs=$(cd "${SUPD_BIN:-build/bin}" && pwd)
}

quoted() {
    printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"
}

# invite DIRECTORY: prints how to control the tree in that directory from another shell.
invite() {
    printf '\nIn a second terminal, type:\n\n'
    printf '    cd %s\n' "$(quoted "$1")"
    # shellcheck disable=SC2016 # for the reader's shell to expand
    printf '    PATH=%s:$PATH\n' "$(quoted "$programs")"
}
