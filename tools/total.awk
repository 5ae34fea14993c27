# Totals the output of `make check`, whose exit status is in `status`. It exits 1 if anything failed or nothing passed.
#
# Automake ends each program's output with its verdict. A Criterion program counts as its tests, and any other as one.
# The verdict outranks Criterion's summary, which misses sanitizer reports, a kill, and a filter that matches nothing.

function figure(label) {
	return match($0, label ": [0-9]+") ? substr($0, RSTART + length(label) + 2, RLENGTH - length(label) - 2) + 0 : 0
}

{
	gsub(/\033\[[0-9;]*m/, "")
}

/^\[SKIP\] / {
	skips++
}

/^\[====\] Synthesis: / {
	summaries++
	passes += figure("Passing")
	failures += figure("Failing")
}

/^(PASS|FAIL|SKIP|XPASS|XFAIL): / {
	if (!summaries) {
		passes = $1 == "PASS:"
		skips = $1 == "SKIP:"
	}
	if (!failures && ($1 ~ /FAIL|XPASS/ || !(passes + skips)))
		failures = 1
	passed += passes
	failed += failures
	skipped += skips
	summaries = passes = failures = skips = 0
}

END {
	if (!failed && (status || !passed))
		failed = 1
	printf "%d passed, %d failed%s\n", passed, failed, skipped ? ", " skipped " skipped" : ""
	exit failed > 0
}
