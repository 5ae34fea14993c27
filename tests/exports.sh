#!/usr/bin/env bash
# Holds the symbols of both shared libraries to the calls that the headers declare, and keeps those of the static
# library within the prefix. It runs from the top of the build tree.
set -euo pipefail

declared=$(cat "$(dirname "$0")"/../include/heddle/*.h | tr '\n' ' ' |
	grep -oP '(?<!define )HEDDLE_API [^(;]*?\b\Kheddle_\w+(?=\()' | sort)

for library in .libs/libheddle.so .libs/libheddle-pthread.so; do
	# A symbol without a version keeps its bare name and a mark, and so differs.
	exported=$(nm --dynamic --defined-only "$library" |
		awk '$2 != "A" { print sub(/@@HEDDLE_.*/, "", $3) ? $3 : $3 " (no version)" }' | sort)
	diff -u --label headers --label "$library" <(echo "$declared") <(echo "$exported")
done

# Names that begin with an underscore or hold a dot are the toolchain's.
if [[ -e .libs/libheddle.a ]]; then
	nm --extern-only --defined-only .libs/libheddle.a |
		awk 'NF == 3 && $3 !~ /^(heddle_|_)|\./ { print "libheddle.a defines " $3; stray = 1 } END { exit stray }'
fi
