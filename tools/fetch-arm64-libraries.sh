#!/bin/bash
# Unpacks Debian's arm64 builds of the libraries into build-arm64-libraries/root, for cmake/aarch64.cmake.
# apt keeps its lists in that folder too, so the system's own packages and architectures stay as they are.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(libjansson4 libjansson-dev libutf8proc2 libutf8proc-dev libxxhash0 libxxhash-dev zlib1g zlib1g-dev
    libcsv3 libcsv-dev libpcre2-8-0 libpcre2-dev librandom123-dev libcmocka0 libcmocka-dev "$@")
folder=$PWD/build-arm64-libraries
[[ $(cat "$folder/unpacked" 2>/dev/null) != "${packages[*]}" ]] || exit 0

rm -rf "$folder"
mkdir -p "$folder/apt/lists/partial"
cd "$folder/apt"
touch status
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State=$PWD" -o "Dir::State::status=$PWD/status" -o "Dir::Cache=$PWD" -o Acquire::Languages=none)
# One unreachable source fails the update, though the others may have all that is needed.
"${apt[@]}" update || echo "apt-get update failed; trying the package lists as they are" >&2
"${apt[@]}" download "${packages[@]}"
for package in ./*.deb; do
    dpkg-deb --extract "$package" "$folder/root"
done
cd "$folder"
rm -rf apt

# Programs look for their libraries in usr/lib alone, and a link to an absolute path would lead out of the folder.
cp --archive root/lib root/usr
rm -r root/lib
find root -lname '/lib/*' | while read -r link; do
    ln --symbolic --force --relative "root/usr$(readlink "$link")" "$link"
done
echo "${packages[*]}" >unpacked
