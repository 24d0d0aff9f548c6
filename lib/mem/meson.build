# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'cursor.c',
	'cursor_blocks.c',
	'dma_map.c',
	'grace.c',
	'heap.c',
	'id_table.c',
	'key_change.c',
	'protection.c',
	'signature_map.c',
	'signature_read.c',
	'signature_write.c',
)
