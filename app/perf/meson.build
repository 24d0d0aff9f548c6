# SPDX-License-Identifier: BSD-3-Clause

net_ring_dep = cc.find_library('rte_net_ring')
perf_deps = [support_dep, sim_dep, isal_dep, jansson_dep, m_dep, net_ring_dep]

ferrule_perf = executable('ferrule-perf',
	files(
		'atomic.c',
		'block_io.c',
		'conn_rate.c',
		'crew.c',
		'floor.c',
		'histogram.c',
		'io.c',
		'io_floor.c',
		'loop.c',
		'main.c',
		'memif.c',
		'options.c',
		'pair.c',
		'pattern.c',
		'peer.c',
		'ping_pong.c',
		'protect.c',
		'qp_memory.c',
		'receives.c',
		'reg_mr.c',
		'result.c',
		'rig.c',
		'run.c',
		'side.c',
		'simulation.c',
		'stream.c',
		'tcp.c',
		'tcp_io.c',
	),
	dependencies: perf_deps,
	install: true,
)
install_man('ferrule-perf.1')
