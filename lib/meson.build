# SPDX-License-Identifier: BSD-3-Clause

public_inc = include_directories('include')
internal_inc = include_directories('.', 'include')
lib_deps = [dpdk_dep, numa_dep, bsd_dep, isal_dep, mnl_dep, threads_dep, dependency('dl')]
export_map = files('ferrule.map')

# Packing scalar fields into vectors costs the packet path more instructions than it saves.
lib_args = ['-fno-semantic-interposition'] + cc.get_supported_arguments('-fno-tree-slp-vectorize')
# DPDK's baseline CPU would have the CRC kernels move each 32-byte vector in two halves.
lib_args += cc.get_supported_arguments('-mno-avx256-split-unaligned-load',
	'-mno-avx256-split-unaligned-store')

# The one compilation behind both installed libraries. LTO would defeat the tests' --wrap and the
# hiding of symbols below.
libferrule_internal = static_library('ferrule_internal', lib_sources,
	c_args: lib_args,
	include_directories: internal_inc,
	dependencies: lib_deps,
	pic: true,
	override_options: ['b_lto=false'],
)

libferrule = shared_library('ferrule',
	link_whole: libferrule_internal,
	link_args: [
		'-Wl,--version-script=' + meson.current_source_dir() / 'ferrule.map',
		'-Wl,-Bsymbolic-functions',
	],
	link_depends: export_map,
	dependencies: lib_deps,
	version: meson.project_version(),
	soversion: 0,
	install: true,
)

# An archive has no export map: link its members into one object and make the internals local.
prelinked = custom_target('prelinked.o',
	input: libferrule_internal,
	output: 'prelinked.o',
	command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@'],
)
public_object = custom_target('ferrule.o',
	input: prelinked,
	output: 'ferrule.o',
	command: [find_program('objcopy'), '-w', '--keep-global-symbol=fer_*', '@INPUT@', '@OUTPUT@'],
)
libferrule_static = static_library('ferrule', public_object, install: true)

install_subdir('include/ferrule', install_dir: get_option('includedir'))

import('pkgconfig').generate(
	name: 'ferrule',
	description: 'Poll-mode userspace RDMA (RoCEv2) on DPDK',
	libraries: ['-L${libdir}', '-lferrule'],
	requires: 'libdpdk >= 22.11',
	requires_private: ['numa', 'libbsd', 'libisal'],
)

ferrule_dep = declare_dependency(
	link_with: libferrule,
	include_directories: public_inc,
	dependencies: dpdk_dep,
)
meson.override_dependency('ferrule', ferrule_dep)

# For the tests and the simulator. A program links this or ferrule_dep, never both.
ferrule_internal_dep = declare_dependency(
	link_with: libferrule_internal,
	include_directories: internal_inc,
	dependencies: lib_deps,
)
