/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The lcores that poll engines inline. Lcore N polls engine N of every device, and the main lcore
 * is number 0. A frame can arrive on any engine's queue, so one that has no job goes on polling.
 */
#ifndef FERRULE_PERF_CREW_H
#define FERRULE_PERF_CREW_H

#include "rig.h"

typedef void crew_job(void *context, unsigned int engine);

/* Once the rig has all its devices. rig_close() stops the crew. */
void crew_start(struct rig *rig);
void crew_stop(struct rig *rig);

/* Has every lcore but the main one run the job once. None may be busy. */
void crew_assign(struct rig *rig, crew_job *job, void *context);

/* Once this is false, all that the jobs wrote is visible. */
bool crew_busy(const struct rig *rig);

#endif
