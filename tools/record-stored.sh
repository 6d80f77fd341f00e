#!/bin/bash
# Writes a small file of each format that lockstep stores: tools/record-stored.sh NEW_FOLDER
# Those in tests/fixtures/stored stand for users' old files, so add to them and never replace them.
# It needs build/lockstep, python3 and xxhsum, and a file system with extended attributes.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
lockstep=$root/build/lockstep
mkdir "${1:?give a new folder}"
cd -P "$1"

mkdir base
cp "$root"/tests/fixtures/architectures/bert/{config.json,model.safetensors,tokenizer*.json} base
words=(cat dot rat hat sit and the)
{
    echo text,label
    for row in {0..15}; do echo "${words[row % 7]} ${words[row % 5]},class$((row % 3))"; done
} >train.csv
{
    echo text
    for row in {0..529}; do echo "${words[row % 7]}"; done
} >texts.csv

train=("$lockstep" train --model base --train train.csv --eval train.csv --batch-size 4 --max-steps 6 --keep-best
    --threads 1 --quiet)
"${train[@]}" --out finished
"${train[@]}" --out paused --stop-after 5
"${train[@]}" --lora-rank 2 --out lora-finished
"${train[@]}" --lora-rank 2 --out lora-paused --stop-after 5
mv lora-finished/adapter adapter
rm -r lora-finished
find . -name 'events.out.*' -delete -o -name metrics.svg -delete

# A bad row in the second block leaves the first one's work.
mkdir job
predict=("$lockstep" predict --model finished --threads 1 --quiet --out job/labels.csv)
"${predict[@]}" texts.csv --resume
python3 -c 'import os; print(os.getxattr("job/labels.csv", "user.lockstep.job").decode(), end="")' >stamp.txt
mv job/labels.csv labels.csv
if { cat texts.csv && printf '\xff\n'; } | "${predict[@]}" --format csv -; then exit 1; fi

embed=("$lockstep" embed --model base --threads 1 --quiet train.csv --max-rows 1)
LOCKSTEP_RECORD=record.json "${embed[@]}" --dump values.safetensors >/dev/null
"${embed[@]}" --dump-hashes hashes.safetensors >/dev/null

cache=$(mktemp -d)
LOCKSTEP_CACHE=$cache "$lockstep" predict --model "$root/tests/fixtures/bert-classifier" --threads 1 --tune \
    texts.csv >/dev/null
findings=("$cache"/tuning/*.json)
mkdir tuning
cp "${findings[0]}" tuning
rm -r "$cache"

# Records name the model by its absolute path.
grep -rlF --include '*.json' "$PWD/" . | xargs sed -i "s|$PWD/||"
for checkpoint in ./*/checkpoints/step-*; do
    mapfile -t files < <(cut -c 35- "$checkpoint/checksums.xxh128")
    (cd "$checkpoint" && xxhsum -q -H2 "${files[@]}" >checksums.xxh128)
done
