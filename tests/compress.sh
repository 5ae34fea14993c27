#!/usr/bin/env bash
# Runs the compression example on awkward folders. It runs from the top of the build tree.
set -euo pipefail
trap 'echo "$0:$LINENO: failed; the last output was: ${output:-}" >&2' ERR

folder=$(mktemp -d)
trap 'chmod -R u+rwx "$folder"; rm -rf "$folder"' EXIT

# Root reads everything unless it gives that up.
as_user=()
((EUID)) || as_user=(setpriv '--bounding-set=-dac_override,-dac_read_search')

# expect STATUS ARGUMENT...
expect() {
	local status=0

	output=$("${as_user[@]}" examples/compress "${@:2}" 2>&1) || status=$?
	((status == $1))
}

expect 0 "$folder"
[[ $output == 'files verified: 0'$'\n'* ]]

# More files than the queue holds, one larger than a buffer, and things that must not be read.
mkdir -p "$folder/deep/er"
for number in {1..100}; do
	printf x >"$folder/deep/er/$number"
done
head -c 300000 /dev/urandom >"$folder/random"
touch "$folder/empty" "$folder/-%s "$'\n\xff'
mkfifo "$folder/fifo"
ln -s . "$folder/loop"
ln -s random "$folder/link"
ln -s nowhere "$folder/dangling"
before=$(find "$folder" -printf '%p %s %T@\n')
expect 0 "$folder/loop"
[[ $output == 'files verified: 103'$'\n''bytes: '*' 300100 -> '* ]]
[[ $(find "$folder" -printf '%p %s %T@\n') == "$before" ]]

touch "$folder/secret"$'\e[2J'
chmod 0 "$folder"/secret* "$folder/deep"
expect 1 "$folder"
[[ $output == *'files verified: 3'$'\n'* && $output == *'/secret\033[2J: '* && $output == *'/deep: '* ]]

expect 1 "$folder/absent"
expect 1 "$folder/random"
expect 2
