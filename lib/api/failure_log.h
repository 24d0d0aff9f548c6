/* SPDX-License-Identifier: BSD-3-Clause */
/* Why a device's latest destroyed QPs had failed. Use it under the device's lock. */
#ifndef FERRULE_API_FAILURE_LOG_H
#define FERRULE_API_FAILURE_LOG_H

#include <time.h>

#include <ferrule/qp.h>

enum {
	FAILURES_KEPT = 16
};

struct logged_failure {
	uint32_t qpn;
	time_t destroyed_at;
	struct fer_qp_failure failure;
};

/* Failures are numbered from 0. */
struct failure_log {
	uint32_t count;
	struct logged_failure latest[FAILURES_KEPT];
};

/* For a QP that is about to be destroyed, whether it has failed or not. Holds no engine. */
void failure_log_add(struct failure_log *log, const struct fer_qp *qp);

/* NULL if it is not, or no longer, kept. */
const struct logged_failure *failure_log_find(const struct failure_log *log, uint32_t number);

#endif
