# Completion of supctl for bash.
# shellcheck shell=bash

_supctl() {
    # COMP_WORDS is also cut at "@", "=" and ":", which names and addresses hold.
    local line=${COMP_LINE:0:COMP_POINT} words candidate
    # shellcheck disable=SC2162 # a backslash quotes here as it does on the line
    read -a words <<<"$line"
    [[ $line == *[^\\][[:space:]] ]] && words+=("")
    words=("${words[@]/#\~\//$HOME/}")
    local kept=${words[-1]%"$2"}

    COMPREPLY=()
    while IFS=$'\t' read -r candidate _; do
        if [[ $candidate == :files ]]; then
            compopt -o default
        else
            printf -v candidate %q "${candidate#"$kept"}"
            COMPREPLY+=("$candidate")
        fi
    done < <("${words[0]}" complete -- "${words[@]:1}" 2>/dev/null)
}

complete -F _supctl supctl
