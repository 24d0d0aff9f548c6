# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'congestion.c',
	'datagram.c',
	'message.c',
	'qp.c',
	'reply.c',
	'requester_ack.c',
	'requester_send.c',
	'responder.c',
	'transport.c',
)
