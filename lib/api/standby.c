/* SPDX-License-Identifier: BSD-3-Clause */
/* Creating and destroying a standby. */
#include "engine/standby.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "api/device.h"

void fer_standby_opts_init(struct fer_standby_opts *opts, size_t size)
{
	const struct fer_standby_opts defaults = {
		.period_us = 1000, .min_polls = 1, .sleep_after_us = 20};

	options_init(opts, size, &defaults, sizeof(defaults));
}

/* Needs the device's lock. */
static int add_engine(struct fer_standby *standby, struct fer_engine *engine, uint32_t probation)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = engine};

	if (engine->service != SERVICE_NONE)
		return refuse(EBUSY, "engine %u of %s has a service or a standby already",
			      engine->index, engine->shared->link->name);

	const int fd = engine_open_fd(engine);

	if (fd < 0)
		return fd;
	if (epoll_ctl(standby->epoll, EPOLL_CTL_ADD, fd, &event) != 0)
		return refuse(ENOMEM, "cannot watch an engine's descriptor: %s", strerror(errno));
	engine->service = SERVICE_STANDBY;
	standby->engines[standby->count++] =
		(struct standby_engine){.engine = engine, .trust = trust_at_first(probation)};
	return 0;
}

static int add_device(struct fer_standby *standby, struct fer_dev *dev, uint32_t probation)
{
	int error = 0;

	dev_lock(dev);
	for (unsigned int i = 0; i < dev->shared.num_engines && !error; i++)
		error = add_engine(standby, dev->shared.engines[i], probation);
	dev_unlock(dev);
	return error;
}

static struct fer_standby *allocate(unsigned int engines, const struct fer_standby_opts *opts)
{
	struct fer_standby *standby =
		calloc(1, sizeof(*standby) + engines * sizeof(standby->engines[0]));

	if (!standby)
		return NULL;
	standby->period = opts->period_us * MICROSECONDS;
	standby->min_polls = opts->min_polls;
	standby->sleep_after = opts->sleep_after_us == FER_NEVER_SLEEP
				       ? TIME_NEVER
				       : opts->sleep_after_us * MICROSECONDS;
	return standby;
}

int fer_standby_create(struct fer_dev *const *devs, unsigned int count,
		       const struct fer_standby_opts *given, struct fer_standby **standby)
{
	struct fer_standby_opts opts;
	unsigned int engines = 0;
	int error = OPTIONS_LOAD(fer_standby_opts, &opts, given);

	if (error)
		return error;
	if (REQUIRE(devs) || REQUIRE(standby) || check_range("count", count, 1, UINT16_MAX) ||
	    check_range("period_us", opts.period_us, 1, UINT32_MAX) ||
	    check_range("min_polls", opts.min_polls, 1, INT32_MAX))
		return -EINVAL;
	for (unsigned int i = 0; i < count; i++) {
		if (REQUIRE(devs[i]))
			return -EINVAL;
		engines += devs[i]->shared.num_engines;
	}

	struct fer_standby *created = allocate(engines, &opts);

	if (!created)
		return refuse(ENOMEM, "no memory for a standby");
	created->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (created->epoll < 0) {
		const int cause = errno;

		error = refuse(cause, "cannot create the standby's descriptor: %s",
			       strerror(cause));
	}
	for (unsigned int i = 0; i < count && !error; i++)
		error = add_device(created, devs[i], opts.probation);
	if (error)
		fer_standby_destroy(created);
	else
		*standby = created;
	return error;
}

void fer_standby_destroy(struct fer_standby *standby)
{
	if (!standby)
		return;
	for (unsigned int i = 0; i < standby->count; i++) {
		struct fer_engine *engine = standby->engines[i].engine;

		engine->transport.doorbell.attention = DOORBELL_WATCHED;
		wakeup_clear(engine->transport.doorbell.fd);
		engine->service = SERVICE_NONE;
	}
	if (standby->epoll >= 0)
		close(standby->epoll);
	free(standby);
}
