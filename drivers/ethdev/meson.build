# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'borrowed.c',
	'events.c',
	'filter.c',
	'gate.c',
	'interrupt_thread.c',
	'loopback.c',
	'memif.c',
	'memif_socket.c',
	'owned.c',
	'pools.c',
	'port.c',
	'quirks.c',
	'steering.c',
)
