# shellcheck shell=bash
# What the scripts share: installing packages and preparing a build tree. It sets `top` and `build`.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if [[ -n ${BUILD_DIR:-} ]]; then
	build=$(realpath -m -- "$BUILD_DIR")
elif [[ -e $top/config.status ]]; then
	# A source tree that is configured in place cannot serve another build.
	build=$top
else
	build=$top/build
fi

say() {
	printf '==> %s\n' "$*" >&2
}

die() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
	exit 1
}

# help_if_asked ARGUMENT...: for -h or --help, prints the comment that opens the script, and exits.
help_if_asked() {
	if [[ ${1:-} == -h || ${1:-} == --help ]]; then
		sed -n '2,/^[^#]/s/^# \?//p' "$0"
		exit 0
	fi
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
	local output

	output=$("$@" 2>&1) && return
	printf '%s\n' "$output" >&2
	die "failed: $*"
}

is_present() {
	case $1 in
	command) command -v "$2" ;;
	module) pkg-config --exists "$2" ;;
	header) echo "#include <$2>" | cc -E - ;;
	file) test -e "$2" ;;
	esac >/dev/null 2>&1
}

missing_packages() {
	local group package kind name

	while read -r group package kind name; do
		if [[ -n $group && " $* " == *" $group "* ]] && ! is_present "$kind" "$name"; then
			echo "$package ($kind $name)"
		fi
	done <"$top/tools/packages.txt"
}

# need GROUP...: installs what is missing from these groups of packages.txt, or else names it and exits.
need() {
	local missing packages apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=120)

	missing=$(missing_packages "$@")
	[[ -n $missing ]] || return 0
	if is_present command apt-get && { ((EUID == 0)) || is_present command sudo; }; then
		((EUID == 0)) || apt=(sudo "${apt[@]}")
		mapfile -t packages < <(cut -d' ' -f1 <<<"$missing" | sort -u)
		say "Installing ${packages[*]}"
		# One unreachable source fails the update, though the others may have all that is needed.
		"${apt[@]}" -qq update || true
		quietly "${apt[@]}" -y --no-install-recommends install "${packages[@]}"
		missing=$(missing_packages "$@")
	fi
	[[ -z $missing ]] || die "please install these, given by their Debian names, and try again:"$'\n'"$missing"
}

# configure_build [CONFIGURE-ARGUMENT...]: with no arguments, a tree keeps the ones that it was configured with.
# shellcheck disable=SC2120 # The arguments are optional.
configure_build() (
	say "Configuring $build"
	[[ -x $top/configure && -e $top/Makefile.in ]] || quietly autoreconf --install "$top"
	mkdir -p "$build"
	cd "$build" || exit
	if [[ ! -e Makefile ]]; then
		quietly "$top/configure" "$@"
	elif (($#)); then
		before=$(./config.status --config)
		quietly "$top/configure" "$@"
		[[ $(./config.status --config) == "$before" ]] || quietly make clean
	else
		# Optional packages may have arrived since.
		quietly ./config.status --recheck
		quietly make Makefile
	fi
)

run_make() {
	make --no-print-directory -C "$build" -j"$(nproc)" "$@"
}

make_variable() {
	run_make --silent "print-$1" | tail -n 1
}

# run_tests MAKE-ARGUMENT...: runs tests, logs them in check.log, and prints their total.
run_tests() {
	local log=$build/check.log status=0

	# Criterion names skipped tests only when it is verbose. The log gets the rest of that, and the console does not.
	CRITERION_VERBOSITY_LEVEL=1 run_make "$@" 2>&1 | tee "$log" |
		sed -uE '/^\[(RUN |PASS)\] |^\[====\] Running /d' || status=$?
	awk -v status="$status" -f "$top/tools/total.awk" "$log"
}

# Builds and runs the tests that are about the library's code, and not its examples, tools or packaging.
run_library_tests() {
	local programs

	read -ra programs <<<"$(make_variable library_tests) $(make_variable library_test_programs)"
	quietly run_make "${programs[@]}"
	run_tests check-TESTS TESTS="$(make_variable library_tests)"
}
