# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'completion.c',
	'congestion.c',
	'datagram.c',
	'express_receive.c',
	'express_send.c',
	'message.c',
	'parking.c',
	'qp.c',
	'reply.c',
	'requester_ack.c',
	'requester_send.c',
	'responder.c',
	'transport.c',
)
