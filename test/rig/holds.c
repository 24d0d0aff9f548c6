/* SPDX-License-Identifier: BSD-3-Clause */
/* Watching which engines control calls hold. */
#include "engine/engine.h"
#include "rig.h"

_Thread_local struct hold_watch hold_watch;

__typeof__(engine_run_step) __real_engine_run_step, __wrap_engine_run_step;
__typeof__(engine_pause) __real_engine_pause, __wrap_engine_pause;
__typeof__(engine_resume) __real_engine_resume, __wrap_engine_resume;

static void note_hold(const struct fer_engine *engine)
{
	hold_watch.engines |= UINT64_C(1) << engine->index;
	hold_watch.depth++;
}

void __wrap_engine_run_step(struct fer_engine *engine, step_fn *step, void *arg)
{
	void (*before_step)(void) = hold_watch.before_step;

	require(!hold_watch.depth || engine->held, "a step waits for another engine");
	hold_watch.before_step = NULL;
	if (before_step)
		before_step();
	note_hold(engine);
	__real_engine_run_step(engine, step, arg);
	hold_watch.depth--;
}

void __wrap_engine_pause(struct fer_engine *engine)
{
	note_hold(engine);
	__real_engine_pause(engine);
}

void __wrap_engine_resume(struct fer_engine *engine)
{
	__real_engine_resume(engine);
	hold_watch.depth--;
}
