#!/bin/bash
# Adds to a wheel the licences of the Debian libraries that auditwheel has put in it, and names them in its metadata.
# Usage: tools/add-wheel-licences.sh WHEEL, on the machine that repaired it, with `wheel` on the PATH.
set -euo pipefail

# In SPDX's names, as each package's copyright file gives them for the code of its library.
licences_of() {
    case $1 in
    libcsv3) echo LGPL-2.1-or-later ;;
    libjansson4) echo MIT ;;
    libjpeg62-turbo) printf '%s\n' IJG BSD-3-Clause Zlib ;;
    libnettle8) printf '%s\n' '(LGPL-3.0-or-later OR GPL-2.0-or-later)' LGPL-2.0-or-later MIT ;;
    libpcre2-8-0) printf '%s\n' 'BSD-3-Clause WITH PCRE2-exception' BSD-2-Clause ;;
    libspng0) printf '%s\n' BSD-2-Clause libpng-2.0 ;;
    libutf8proc2) printf '%s\n' MIT Unicode-DFS-2015 ;;
    libxxhash0) echo BSD-2-Clause ;;
    *)
        echo "$0: add the licences of $1, from /usr/share/doc/$1/copyright" >&2
        return 1
        ;;
    esac
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

wheel unpack --dest "$work" "$1"
information=$(echo "$work"/*/*.dist-info)
licences=$information/licenses/bundled
mkdir -p "$licences"
terms=$(sed -n '/^License-Expression: /{s///; s/ AND /\n/g; p; q}' "$information/METADATA")
for library in "$work"/*/lockstep.libs/*; do
    name=$(basename "$library" | sed -E 's/-[0-9a-f]{8}\.so/.so/') # auditwheel adds a hash
    package=$(dpkg-query --search "*/$(gcc -print-multiarch)/$name" | cut -d: -f1)
    terms+=$'\n'$(licences_of "$package")
    cp "/usr/share/doc/$package/copyright" "$licences/$package.copyright"
    dpkg-query --show --showformat '${Package}: Debian source ${source:Package} ${source:Version}\n' \
        "$package:$(dpkg --print-architecture)" >>"$licences/SOURCES"
done
# Debian's copyright files only refer to these.
cp /usr/share/common-licenses/{GPL-2,GPL-3,LGPL-2,LGPL-2.1,LGPL-3} "$licences"

expression=$(awk '!seen[$0]++ { printf "%s%s", (NR > 1 ? " AND " : ""), $0 }' <<<"$terms")
files=$(cd "$information/licenses" && printf '\\nLicense-File: %s' bundled/*)
sed -i "0,/^License-Expression: .*/s||License-Expression: $expression$files|" "$information/METADATA"
wheel pack --dest-dir "$(dirname "$1")" "$work"/*
