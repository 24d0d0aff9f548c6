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

void control_enter(struct fer_engine *engine)
{
	dev_lock(engine_dev(engine));
	engine_pause(engine);
}

void control_leave(struct fer_engine *engine)
{
	engine_resume(engine);
	dev_unlock(engine_dev(engine));
}

void control_enter_all(struct fer_dev *dev)
{
	dev_lock(dev);
	for (unsigned int i = 0; i < dev->shared.num_engines; i++)
		engine_pause(dev->shared.engines[i]);
}

void control_leave_all(struct fer_dev *dev)
{
	for (unsigned int i = 0; i < dev->shared.num_engines; i++)
		engine_resume(dev->shared.engines[i]);
	dev_unlock(dev);
}
