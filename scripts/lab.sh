# SPDX-License-Identifier: BSD-3-Clause
# Sourced by the scripts that use the lab: its kernel, its build and its namespaces.
# shellcheck shell=bash source=scripts/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

PATH=$PATH:/usr/sbin

# Prints the folder that holds the guests' kernel, unpacking Debian's current one if need be.
guest_kernel() {
	local cache=${XDG_CACHE_HOME:-$HOME/.cache}/ferrule-lab package
	package=$(apt-cache depends linux-image-amd64 2>/dev/null | awk '/Depends:/ { print $2; exit }')
	[[ -n $package ]] || return 1
	if [[ ! -d $cache/$package ]]; then
		echo "dev: unpacking $package into $cache" >&2
		rm -rf "$cache/partial" && mkdir -p "$cache/partial" && cd "$cache/partial" &&
			apt-get download -qq -o APT::Sandbox::User=root "$package" >&2 &&
			dpkg -x ./*.deb . && rm ./*.deb &&
			{ [[ -d lib ]] || ln -s usr/lib lib; } &&
			depmod -b . "$(ls lib/modules)" &&
			mv "$cache/partial" "$cache/$package" || return 1
	fi
	echo "$cache/$package"
}

need_guest_kernel() {
	if [[ -z ${FERRULE_LAB_KERNEL-} ]]; then
		# Missing or stale package lists are the usual reason for a first failure.
		FERRULE_LAB_KERNEL=$(guest_kernel) || {
			as_root apt-get update -qq
			FERRULE_LAB_KERNEL=$(guest_kernel)
		} || die "cannot fetch Debian's linux-image-amd64 for the guests"
	fi
	export FERRULE_LAB_KERNEL
}

need_build() {
	if [[ -z ${FERRULE_BUILD-} ]]; then
		build release
		FERRULE_BUILD=$PWD/$(build_dir release)
	fi
	export FERRULE_BUILD FERRULE_SOURCE=$PWD
}

# The guests, the network and the scratch files exist only in these namespaces, and the kernel
# removes them all when the caller ends, however it ends.
isolated=(setpriv --pdeathsig KILL unshare --net --pid --mount-proc --fork --kill-child)
((EUID == 0)) || isolated+=(--map-root-user)
python=(/usr/bin/python3 -B)
# shellcheck disable=SC2034 # for the scripts that source this
pytest=("${python[@]}" -m pytest -v -ra --tb=short --durations=10 -p no:cacheprovider)
