# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'congestion.c',
	'datagram.c',
	'express_receive.c',
	'express_send.c',
	'message.c',
	'qp.c',
	'reply.c',
	'requester_ack.c',
	'requester_send.c',
	'responder.c',
	'transport.c',
)
