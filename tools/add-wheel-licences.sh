#!/bin/bash
# Adds to a wheel the licences of the Debian libraries that auditwheel has put in it.
# Usage: tools/add-wheel-licences.sh WHEEL, on the machine that repaired it, with `wheel` on the PATH.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

wheel unpack --dest "$work" "$1"
licences=$(echo "$work"/*/*.dist-info)/licenses/bundled
mkdir -p "$licences"
for library in "$work"/*/lockstep.libs/*; do
    name=$(basename "$library" | sed -E 's/-[0-9a-f]{8}\.so/.so/') # auditwheel adds a hash
    package=$(dpkg-query --search "*/$(gcc -print-multiarch)/$name" | cut -d: -f1)
    cp "/usr/share/doc/$package/copyright" "$licences/$package.copyright"
    dpkg-query --show --showformat '${Package}: Debian source ${source:Package} ${source:Version}\n' \
        "$package:$(dpkg --print-architecture)" >>"$licences/SOURCES"
done
# Debian's copyright files only refer to these.
cp /usr/share/common-licenses/{GPL-2,GPL-3,LGPL-2,LGPL-2.1,LGPL-3} "$licences"
wheel pack --dest-dir "$(dirname "$1")" "$work"/*
