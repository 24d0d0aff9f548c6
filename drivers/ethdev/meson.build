# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'borrowed.c',
	'filter.c',
	'loopback.c',
	'interrupt_thread.c',
	'owned.c',
	'pools.c',
	'port.c',
	'quirks.c',
	'steering.c',
)
