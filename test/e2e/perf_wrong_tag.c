/* SPDX-License-Identifier: BSD-3-Clause */
/* Linked into ferrule-perf, this has the sink of --protect expect a tag that no block has. */
#include <ferrule/ferrule.h>

__typeof__(fer_post_send) __real_fer_post_send, __wrap_fer_post_send;

int __wrap_fer_post_send(struct fer_qp *qp, const struct fer_send_wr *wrs, unsigned int count)
{
	static struct fer_signature signature;
	struct fer_send_wr wr = wrs[0];

	if (wr.op != FER_OP_SIG_REG || !(wr.sig_reg.access & FER_ACCESS_LOCAL_WRITE))
		return __real_fer_post_send(qp, wrs, count);
	signature = *wr.sig_reg.signature;
	signature.wire.app_tag ^= 1;
	wr.sig_reg.signature = &signature;
	return __real_fer_post_send(qp, &wr, 1);
}
