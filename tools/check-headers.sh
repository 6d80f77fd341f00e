#!/bin/sh
# Checks that each public header compiles on its own, as strict C11 and as C++11, and that lockstep.h has them all.
set -eu
cd "$(dirname "$0")/.."

flags="-fsyntax-only -pedantic -Wall -Wextra -Werror -Iinclude"
# shellcheck disable=SC2086
"${CC:-cc}" -std=c11 $flags -x c include/lockstep/*.h
# shellcheck disable=SC2086
"${CXX:-c++}" -std=c++11 $flags -x c++ include/lockstep/*.h

for header in include/lockstep/*.h; do
    name=${header#include/}
    if [ "$name" != lockstep/lockstep.h ] && ! grep -qF "#include <$name>" include/lockstep/lockstep.h; then
        echo "include/lockstep/lockstep.h does not include $name"
        exit 1
    fi
done
