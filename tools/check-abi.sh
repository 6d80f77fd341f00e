#!/bin/bash
# Checks build/liblockstep.so and the headers against packaging/abi.txt, and then that the check tells planted
# changes apart. With --record, it first adds what is new to that file.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/check-exports.sh build/liblockstep.so
python3 tools/check_abi.py "$@"

copy=$(mktemp -d)
trap 'rm -r "$copy"' EXIT

fail() {
    echo "$*" >&2
    exit 1
}

# plant EDIT...: checks the headers as sed leaves them, and keeps what was said.
plant() {
    cp -r include/lockstep "$copy"
    for edit; do
        before=$(cat "$copy"/lockstep/*.h)
        sed -i -e "$edit" "$copy"/lockstep/*.h
        [ "$before" != "$(cat "$copy"/lockstep/*.h)" ] || fail "$edit no longer changes the headers"
    done
    said=$(python3 tools/check_abi.py --include "$copy" 2>&1 && echo passed || echo failed)
}

expect() {
    for words; do
        [[ $said == *"$words"* ]] || fail "The check should say \"$words\", but says: $said"
    done
}

plant 's/^} ls_recipe;/int64_t added; &/' 's/^} ls_progress;/int64_t added; &/' 's/LS_OK = 0,/& LS_ADDED = 99,/' \
    's/^LS_API int ls_numerics_version(void);/& int ls_added(void);\n#define LS_ADDED_MACRO 1/'
expect passed

plant 's/^typedef struct ls_recipe {/& int64_t added;/' 's/^} ls_text;/int64_t added; &/' \
    's/^} ls_entity;/int added; &/' 's/float score;/int score;/' 's/LS_ERR_IO = 7/LS_ERR_IO = 70/' \
    's/LS_AUTO (-1)/LS_AUTO (-2)/' 's/ls_version(void)/ls_version(int added)/' '/ls_last_error(void)/d' \
    's/ls_watcher(void \*user, /ls_watcher(/'
expect failed 'field ls_recipe.size was' 'struct ls_text was' 'field ls_entity.added is new' \
    'field ls_entity.score was' 'constant LS_ERR_IO was' 'macro LS_AUTO was' 'function ls_version was' \
    'function ls_last_error is gone' 'typedef ls_watcher was'
echo "It allows planted additions, and names each planted break"
