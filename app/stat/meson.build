# SPDX-License-Identifier: BSD-3-Clause

# It links neither libferrule nor DPDK.
ferrule_stat = executable('ferrule-stat',
	files('../../lib/support/parse.c', 'gather.c', 'main.c', 'print.c', 'process.c'),
	include_directories: include_directories('../../lib'),
	dependencies: [jansson_dep, m_dep],
	install: true,
)
install_man('ferrule-stat.1')
