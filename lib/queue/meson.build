# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'completion_stage.c',
	'cq.c',
	'cq_channel.c',
	'cq_discard.c',
	'wq.c',
)
