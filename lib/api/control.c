/* SPDX-License-Identifier: BSD-3-Clause */
/* Exclusive use of a device and its engines. */
#include "api/device.h"

void dev_lock(struct fer_dev *dev)
{
	pthread_mutex_lock(&dev->lock);
}

void dev_unlock(struct fer_dev *dev)
{
	pthread_mutex_unlock(&dev->lock);
}

void dev_pause(struct fer_dev *dev)
{
	for (unsigned int i = 0; i < dev->shared.num_engines; i++)
		engine_pause(dev->shared.engines[i]);
}

void dev_resume(struct fer_dev *dev)
{
	for (unsigned int i = 0; i < dev->shared.num_engines; i++)
		engine_resume(dev->shared.engines[i]);
}

void control_run(struct fer_engine *engine, step_fn *step, void *arg)
{
	dev_lock(engine_dev(engine));
	engine_run_step(engine, step, arg);
	dev_unlock(engine_dev(engine));
}
