# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'error.c',
	'event_queue.c',
	'options.c',
	'timer.c',
	'wakeup.c',
)
