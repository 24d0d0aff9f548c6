/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeping the failures of destroyed QPs, since programs destroy a failed QP before anyone asks. */
#include "api/device.h"

void failure_log_add(struct failure_log *log, const struct fer_qp *qp)
{
	/* Every disconnection flushes a QP, and would push the real failures out. */
	if (qp->state != FER_QP_ERROR || qp->rare->failure.cause == CAUSE_FLUSH_REQUEST)
		return;

	struct logged_failure *entry = &log->latest[log->count++ % FAILURES_KEPT];

	entry->qpn = qp->qpn;
	entry->destroyed_at = time(NULL);
	qp_describe_failure(qp, &entry->failure);
}

const struct logged_failure *failure_log_find(const struct failure_log *log, uint32_t number)
{
	return number < log->count && log->count - number <= FAILURES_KEPT
		       ? &log->latest[number % FAILURES_KEPT]
		       : NULL;
}
