# SPDX-License-Identifier: BSD-3-Clause

# Programs that ./dev bench runs beside ferrule-perf. The floor is defined as built with -O2.
executable('floor', 'floor.c',
	c_args: '-Wno-write-strings',
	dependencies: [dpdk_dep, isal_dep, net_ring_dep],
	override_options: ['optimization=2'],
)
ip_ids_bench = executable('ip-ids', 'ip_ids.c',
	include_directories: include_directories('../app'),
	dependencies: [ferrule_dep, support_dep, isal_dep, net_ring_dep],
)
control_bench = executable('control-cost', 'control.c',
	include_directories: include_directories('../app'),
	dependencies: [ferrule_dep, support_dep],
)
executable('crc-speed', 'crc_speed.c', dependencies: ferrule_internal_dep)
