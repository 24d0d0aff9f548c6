# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'flow_table.c',
	'outbox.c',
	'outbox_finish.c',
	'rx_copy.c',
)
