# SPDX-License-Identifier: BSD-3-Clause

# The program chooses which libferrule to link.
app_common_deps = [dpdk_dep, bsd_dep, m_dep]
libapp_common = static_library('app_common',
	files(
		'args.c',
		'device.c',
		'eal.c',
		'host.c',
		'host_cpu.c',
		'host_memory.c',
		'host_pci.c',
		'parse.c',
		'survey.c',
	),
	include_directories: public_inc,
	dependencies: app_common_deps,
	gnu_symbol_visibility: 'hidden',
	pic: true,
)

app_common_dep = declare_dependency(
	link_with: libapp_common,
	include_directories: include_directories('..'),
	dependencies: app_common_deps,
)
