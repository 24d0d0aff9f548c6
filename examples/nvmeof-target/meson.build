# SPDX-License-Identifier: BSD-3-Clause

uring_dep = dependency('liburing')

# All but main.c and network.c, so that tests can run the target on the simulator.
nvmeof_sources = files(
	'admin.c',
	'fabrics.c',
	'file.c',
	'image.c',
	'io.c',
	'namespace.c',
	'order.c',
	'pages.c',
	'pool.c',
	'protection.c',
	'queue.c',
	'request.c',
	'target.c',
	'truncation.c',
	'worker.c',
)

nvmeof_target = executable('nvmeof-target', 'main.c', 'network.c', nvmeof_sources,
	dependencies: [ferrule_dep, bsd_dep, threads_dep, uring_dep],
)
