# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'cq.c',
	'cq_discard.c',
	'publisher.c',
)
