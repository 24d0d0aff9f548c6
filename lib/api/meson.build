# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'address.c',
	'ah.c',
	'capture.c',
	'cm_channel.c',
	'cm_id.c',
	'cm_qp.c',
	'control.c',
	'counters.c',
	'cq.c',
	'device.c',
	'event.c',
	'mr.c',
	'names.c',
	'post.c',
	'qp.c',
	'qp_state.c',
	'service.c',
	'telemetry.c',
	'why.c',
	'wq.c',
)
