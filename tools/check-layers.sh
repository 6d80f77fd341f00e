#!/bin/sh
# Checks that a folder under src/ includes only itself and the folders before it in this list, and that the
# public headers, the command and the examples include nothing from src/.
set -eu
cd "$(dirname "$0")/.."

layers="core kernels formats text graph device compile runtime models data parallel optim tasks train check"

find src include cli examples -name '*.[ch]' -exec awk -v layers="$layers" '
    function refuse(reason) {
        printf "%s:%d: %s\n", FILENAME, FNR, reason
        failed = 1
    }
    BEGIN {
        count = split(layers, names, " ")
        for (i = 1; i <= count; i++)
            rank[names[i]] = i
    }
    FNR == 1 {
        split(FILENAME, path, "/")
        own = path[1] == "src" && (path[2] in rank) ? rank[path[2]] : 0
        if (path[1] == "src" && !own)
            refuse("src/" path[2] " is not a layer; add it to tools/check-layers.sh")
    }
    /^[ \t]*#[ \t]*include[ \t]*["<]/ {
        split($0, quoted, /["<>]/)
        header = quoted[2]
        nested = split(header, parts, "/") > 1
        if (header ~ /(^|\/)\.\.?\// || header ~ /^(src)?\//)
            refuse("includes " header " by a path that hides its layer")
        else if (path[1] == "cli" && system("test -f cli/" header) == 0)
            next
        else if (nested && (parts[1] in rank) && rank[parts[1]] > own)
            refuse("includes " header (own ? ", from a later layer" : ", which is not public"))
    }
    END { exit failed }
' {} +
