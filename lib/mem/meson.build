# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'cursor.c',
	'dma_map.c',
	'grace.c',
	'heap.c',
	'id_table.c',
	'key_change.c',
)
