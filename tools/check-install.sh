#!/bin/bash
# Packages the release build, and uses the packages as a user would, outside the checkout. Each way in must
# train the same bytes as build/lockstep does.
# Usage: tools/check-install.sh [--quick | PART...]
# --quick leaves out the last three parts, which compile lockstep again or need more packages.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")

quick_parts=(tarball deb size modules serve pkg_config find_package subproject bash)
all_parts=("${quick_parts[@]}" other_shells fetch bare_system)
most_bytes=5000000

fail() {
    echo "$*" >&2
    exit 1
}

# quietly COMMAND...: shows the output only if it fails.
quietly() {
    "$@" >log 2>&1 || fail "$(cat log)"$'\n'"Failed: $*"
}

# says WORDS COMMAND...: whether or not it fails.
says() {
    "${@:2}" >log 2>&1 || true
    grep -qE -e "$1" log || fail "No \"$1\" from ${*:2}: $(cat log)"
}

# main_job OUT COMMAND...: with the recipe of examples/train.c.
main_job() {
    quietly "${@:2}" train --model base --train train.csv --eval-fraction 0.2 --keep-best --out "$1"
    quietly "${@:2}" predict --model "$1" new.csv --out "$1/predictions.csv"
    quietly "${@:2}" embed --model base new.csv --out "$1/vectors.npy"
}

same_results() {
    local file
    for file in model.safetensors predictions.csv vectors.npy; do
        cmp "expected/$file" "$1/$file"
    done
}

same_main_job() {
    main_job "$@"
    same_results "$1"
}

# same_training shared|static PROGRAM
same_training() {
    local linked=static
    [[ $(readelf --dynamic "$2") != *liblockstep.so.* ]] || linked=shared
    [ $linked = "$1" ] || fail "$2 has the $linked library"
    quietly "$2" base train.csv "$2.model"
    cmp expected/model.safetensors "$2.model/model.safetensors"
}

# serves COMMAND...: it must start a server that embeds a text.
serves() (
    coproc server { exec "$@" serve --model base --port 0 2>server.log; }
    # shellcheck disable=SC2064,SC2154 # coproc sets the variable, and bash unsets it when the server ends
    trap "kill $server_PID" EXIT
    read -r url <&"${server[0]}" || fail "$* did not serve: $(cat server.log)"
    body='{"input": "I lost my card"}'
    exec 3<>"/dev/tcp/127.0.0.1/${url##*:}"
    printf 'POST /v1/embeddings HTTP/1.0\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%s' ${#body} "$body" >&3
    says '"embedding": ?\[-?[0-9]' cat <&3
)

# configure_user FOLDER OPTION...
configure_user() {
    quietly cmake -S . -B "$1" -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${@:2}"
}

build_user() {
    quietly cmake --build "$1" --parallel "$(nproc)"
    same_training shared "$1/train_shared"
    same_training static "$1/train_static"
    says '^0\.[0-9]{4}$' "$1/embed" base 'I lost my card' 'When does the shop open?'
    says '^1\.0000$' "$1/embed" base 'I lost my card' 'I lost my card'
}

has_module() {
    [ -e "$root/build/liblockstep-$1.so" ] || ! echo "The $1 module is not built, so it is not checked"
}

check_tarball() {
    same_main_job from-tarball "$tree/bin/lockstep"
    ! grep -rlF "$root" "$tree" || fail "Those files name the checkout"
    ! nm --extern-only --defined-only --format=just-symbols "$tree/lib/liblockstep.a" | grep -v '^ls_' ||
        fail "The static library has those names, which may clash with a program's"
}

check_deb() {
    dpkg-deb --extract packages/lockstep_*.deb deb
    same_main_job from-deb deb/usr/bin/lockstep
    quietly ls deb/usr/share/{doc/lockstep/copyright,man/man1/lockstep.1.gz,zsh/vendor-completions/_lockstep}
    says 'libjansson4 \(>=' dpkg-deb --field packages/lockstep_*.deb Depends
    ! grep mpi log || fail "lockstep itself must not depend on MPI"
    if has_module mpi; then
        says libopenmpi dpkg-deb --field packages/lockstep-mpi_*.deb Depends
    fi
}

check_size() {
    local bytes
    bytes=$(cat "$tree"/{bin/lockstep,lib/liblockstep.so} | wc -c)
    echo "The command and the shared library take $bytes bytes"
    ((bytes < most_bytes)) || fail "That is over $most_bytes"
}

check_modules() {
    local found_cuda='cannot use a GPU|GPU works|"embedding"'
    quietly cc modules.c -o modules -I"$tree/include" -L"$tree/lib" -llockstep -Wl,-rpath,"$tree/lib"
    if has_module mpi; then
        says 'MPI is not initialised' ./modules base
        quietly mpirun --allow-run-as-root --oversubscribe -n 2 "$tree/bin/lockstep" predict --model expected \
            new.csv --out on-ranks.csv
        cmp expected/predictions.csv on-ranks.csv
    fi
    if has_module cuda; then
        says "$found_cuda" ./modules base
        says "$found_cuda" "$tree/bin/lockstep" embed --device cuda --model base new.csv
    fi
}

check_serve() {
    serves "$tree/bin/lockstep"
}

check_pkg_config() {
    local -x PKG_CONFIG_PATH=$tree/lib/pkgconfig
    local shared static
    read -ra shared < <(pkg-config --cflags --libs lockstep)
    read -ra static < <(pkg-config --cflags --libs --static lockstep)
    quietly cc train.c -o with_shared "${shared[@]}" -Wl,-rpath,"$tree/lib"
    same_training shared ./with_shared
    quietly cc train.c -o with_static "${static[@]/#-llockstep/-l:liblockstep.a}"
    same_training static ./with_static
}

# Through a link, as Debian's /lib is one to /usr/lib.
check_find_package() {
    mkdir linked
    ln -s "$tree/lib" linked
    configure_user found -DCMAKE_PREFIX_PATH="$work/linked"
    build_user found
}

# What `fetch` proves by compiling, as far as the commands show it.
check_subproject() {
    configure_user parent -DREPOSITORY=unused -DFETCHCONTENT_SOURCE_DIR_LOCKSTEP="$root"
    ninja -C parent -t commands train_shared >steps
    grep 'train\.c' steps | grep -e ' -c ' >parents
    grep -E -e '-o [^ ]*/(lockstep[a-z0-9_-]*\.dir/|liblockstep)' steps >ours
    says '-Ofast.*-ffast-math' cat parents
    ! grep -E -e '-fno-fast-math|-fvisibility|-Wall|_GNU_SOURCE|-O2' parents || fail "Our flags reach the parent"
    ! grep -m1 -E -e '-Ofast|-ffast-math|-funsafe|-fsingle|-flto' ours || fail "The parent's flags reach us"
    grep -e ' -c ' ours >compiled
    ! grep -m1 -v -e '-ffp-contract=fast.*-ffp-contract=off' compiled || fail "That may contract arithmetic"
}

# check_offers FUNCTION: the function prints what its shell offers for a line.
check_offers() {
    says '^predict' "$1" 'lockstep pre'
    says '^predict' "$1" 'lockstep help pre'
    says '^--batch-size' "$1" 'lockstep train --batch-'
    says '^--batch-size' "$1" 'lockstep verify train --batch-'
    says '^embed' "$1" 'lockstep verify em'
    says '^lamb' "$1" 'lockstep train --optimizer la'
    says '^train.csv' "$1" 'lockstep train --train train.cs'
    says '^new.csv' "$1" 'lockstep predict --model base ne'
    says '^--label-separator' "$1" 'lockstep predict --l'
    ! grep -e '^--lr' log || fail "$1 offers a flag of train to predict"
}

offers_of_bash() (
    # shellcheck disable=SC2317 # the completion calls it, to have bash offer files
    compopt() { compgen -o "$2" -- "${COMP_WORDS[-1]}"; }
    # shellcheck disable=SC1091 # it is generated
    . "$tree/share/bash-completion/completions/lockstep"
    read -ra COMP_WORDS <<<"$1"
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _lockstep lockstep "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    printf '%s\n' "${COMPREPLY[@]}"
)

offers_of_zsh() {
    timeout 60 zsh -f complete.zsh "$tree/share/zsh/site-functions" "$1"
}

offers_of_fish() {
    fish --no-config -c "source $tree/share/fish/vendor_completions.d/lockstep.fish; complete -C '$1'"
}

check_bash() {
    check_offers offers_of_bash
}

check_other_shells() {
    "$root/tools/install-packages.sh" installation
    check_offers offers_of_zsh
    check_offers offers_of_fish
}

# It fetches the last commit, so changes that are not committed can make it differ.
check_fetch() {
    "$root/tools/install-packages.sh" installation
    configure_user fetched -DREPOSITORY="file://$root" -DCOMMIT="$(git -C "$root" rev-parse HEAD)"
    build_user fetched
}

# apt installs the .deb in a new, minimal Debian, so its Depends are all that it has. It needs root.
check_bare_system() {
    "$root/tools/install-packages.sh" installation
    # shellcheck disable=SC2016 # mmdebstrap gives each hook the new root as $1
    quietly mmdebstrap --variant=apt --include="$(realpath packages/lockstep_*.deb)" \
        --hook-dir=/usr/share/mmdebstrap/hooks/file-mirror-automount \
        --customize-hook='cp -r base train.csv new.csv "$1"' \
        "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" bare
    main_job from-bare unshare --root=bare --mount-proc --pid --fork lockstep
    same_results bare/from-bare
    serves chroot bare lockstep
}

case ${1-} in
'') set -- "${all_parts[@]}" ;;
--quick) set -- "${quick_parts[@]}" ;;
esac
for part; do
    [[ " ${all_parts[*]} " == *" $part "* ]] || fail "There is no part $part. Choose from: ${all_parts[*]}"
done

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH LOCKSTEP_CUDA_MODULE
cp "$root"/tests/install/* "$root"/examples/{train.c,embed.c,labelled.h,tickets/train.csv,tickets/new.csv} .
cp -r "$root/tests/fixtures/bert-embedder" base

rm -rf "$root/build/packages"
quietly make -C "$root" package
mkdir packages
cp "$root"/build/packages/*.{deb,tar.gz} packages
tree=$work/moved
mkdir "$tree"
tar --extract --file packages/*.tar.gz --strip-components=1 --directory "$tree"
main_job expected "$root/build/lockstep"

for part; do
    "check_$part"
    echo "$part passed"
done
