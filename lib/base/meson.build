# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'error.c',
	'mailbox.c',
	'options.c',
	'timer.c',
	'wakeup.c',
)
