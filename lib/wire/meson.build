# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'crc.c',
	'crc_avx2.c',
	'crc_avx512.c',
	'crc_guard.c',
	'crc_guard_avx2.c',
	'crc_guard_avx512.c',
	'crc_guard_narrow.c',
	'crc_guard_weights.c',
	'crc_pclmul.c',
	'crc_sparse.c',
	'offer.c',
	'prefix.c',
)
