/* SPDX-License-Identifier: BSD-3-Clause */
/* Which devices DPDK's telemetry reports. Neither call may be made with the device's lock. */
#ifndef FERRULE_API_TELEMETRY_H
#define FERRULE_API_TELEMETRY_H

#include <ferrule/common.h>

void telemetry_add(struct fer_dev *dev);

/* Waits for a query that is reading the device. */
void telemetry_remove(struct fer_dev *dev);

#endif
