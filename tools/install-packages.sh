#!/bin/sh
# Installs the Debian packages that are missing: tools/install-packages.sh GROUP...
# LOCKSTEP_INSTALL=0 leaves the system alone.
set -eu

# In A|B either will do, and A is the one installed.
packages_of() {
    case $1 in
    build)
        echo gcc libc6-dev cmake ninja-build 'pkgconf|pkg-config' \
            libjansson-dev libutf8proc-dev libxxhash-dev zlib1g-dev libcsv-dev librandom123-dev libpcre2-dev \
            'libcurl4-openssl-dev|libcurl4-gnutls-dev' 'libcurl4|libcurl4t64' nettle-dev ca-certificates \
            libjpeg-dev libspng-dev libmicrohttpd-dev openmpi-bin libopenmpi-dev libcmocka-dev
        ;;
    python) echo python3 python3-venv ;;
    checks) echo make binutils clang libclang-rt-dev llvm clang-format clang-tidy shellcheck iproute2 ;;
    packaging) echo dpkg-dev file ;;
    installation) echo git zsh fish mmdebstrap ;;
    emulation) echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user libsimde-dev clang ;;
    *)
        echo "$0: there is no group $1; choose from build, python, checks, packaging, installation and emulation" >&2
        return 2
        ;;
    esac
}

is_installed() {
    echo "$1" | tr '|' '\n' | xargs dpkg-query --show --showformat "\${db:Status-Status}\n" 2>/dev/null |
        grep -qx installed
}

[ "${LOCKSTEP_INSTALL:-1}" != 0 ] || exit 0

missing=
for group; do
    packages=$(packages_of "$group")
    for package in $packages; do
        is_installed "$package" || missing="$missing ${package%%|*}"
    done
done
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get, so nothing is installed. It needs its equivalents of these Debian" >&2
    echo "packages (LOCKSTEP_INSTALL=0 hides this note):" >&2
    echo " $missing" >&2
    exit 0
fi

as_root=
if [ "$(id -u)" != 0 ]; then
    if ! command -v sudo >/dev/null; then
        echo "Packages are missing, and there is no sudo. Run this as root, then try again:" >&2
        echo "  apt-get update && apt-get install$missing" >&2
        exit 1
    fi
    as_root=sudo
fi

echo "Installing missing Debian packages${as_root:+ with sudo}:$missing" >&2
# One unreachable source fails the update, though the others may have all that is needed.
$as_root apt-get update -qq || echo "apt-get update failed; trying the package lists as they are" >&2
# shellcheck disable=SC2086 # one word a package
$as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends --no-remove -o DPkg::Lock::Timeout=120 $missing
