# SPDX-License-Identifier: BSD-3-Clause
# Sourced by every script here: installs packages and builds variants, from the checkout's root.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

die() {
	echo "dev: $*" >&2
	exit 1
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# packages_for PURPOSE...: prints the names in each config/PURPOSE.packages.
packages_for() {
	local purpose
	for purpose; do
		sed 's/#.*//' "config/$purpose.packages"
	done | xargs -n 1 | sort -u
}

# need_packages PURPOSE...: installs those that are missing.
need_packages() {
	local missing
	if ! command -v dpkg-query >/dev/null; then
		echo "dev: this is not Debian; assuming the packages in config/ for: $*" >&2
		return
	fi
	mapfile -t missing < <(comm -23 <(packages_for "$@") \
		<(dpkg-query -Wf '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u))
	((${#missing[@]})) || return 0
	echo "dev: installing ${missing[*]}" >&2
	as_root apt-get update -qq >&2
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
		-o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# Each variant's compiler and meson options. Clang leaves sanitizer runtimes out of libraries.
declare -A variants=(
	[release]='gcc'
	[clang]='clang'
	[asan]='gcc -Doptimization=1 -Db_sanitize=address,undefined'
	[tsan]='clang -Doptimization=1 -Db_sanitize=thread -Db_lundef=false'
	[fuzz]='clang -Doptimization=1 -Db_sanitize=address,undefined -Db_lundef=false -Dfuzz=true'
)

is_variant() {
	[[ -n $1 && -n ${variants[$1]-} ]]
}

build_dir() {
	if [[ $1 == release ]]; then echo build; else echo "build-$1"; fi
}

# configure VARIANT
configure() {
	local dir compiler options log
	dir=$(build_dir "$1")
	read -r compiler options <<<"${variants[$1]}"
	if [[ $compiler == clang ]]; then need_packages build clang; else need_packages build; fi
	if [[ -e $dir/build.ninja ]]; then
		log=$(ninja -C "$dir" build.ninja 2>&1) || die "$log"
		return
	fi
	! command -v ccache >/dev/null || compiler="ccache $compiler"
	# shellcheck disable=SC2086 # the options are separate words
	log=$(CC=$compiler meson setup "$dir" -Dwerror=true $options 2>&1) || die "$log"
}

# build VARIANT [TARGET...]: targets are paths in the build directory, such as app/cli/ferrule-cli.
build() {
	configure "$1"
	ninja -C "$(build_dir "$1")" -j "$(nproc)" "${@:2}" >&2
}
