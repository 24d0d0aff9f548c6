# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'flow_table.c',
	'outbox.c',
	'rx_copy.c',
)
