# Completion of supctl for fish.

function __supctl_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l begun (commandline --current-token --cut-at-cursor)
    set -l lines (supctl complete -- $words[2..] "$begun" 2>/dev/null)
    if test "$lines" = :files
        __fish_complete_path "$begun"
    else
        string join \n -- $lines
    end
end

complete --command supctl --no-files --arguments '(__supctl_complete)'
