/* SPDX-License-Identifier: BSD-3-Clause */
/* Creating, reading and destroying the channels that CQs share. */
#include "queue/cq_channel.h"

#include <stdlib.h>

#include "api/device.h"
#include "base/wakeup.h"

int fer_cq_channel_create(struct fer_cq_channel **channel)
{
	if (REQUIRE(channel))
		return -EINVAL;

	const int fd = wakeup_create_tokens();

	if (fd < 0)
		return fd;

	struct fer_cq_channel *created = malloc(sizeof(*created));

	if (!created) {
		wakeup_close(fd);
		return refuse(ENOMEM, "no memory for a CQ channel");
	}
	*created = (struct fer_cq_channel){.fd = fd, .lock = PTHREAD_MUTEX_INITIALIZER};
	TAILQ_INIT(&created->unread);
	*channel = created;
	return 0;
}

int fer_cq_channel_destroy(struct fer_cq_channel *channel)
{
	if (REQUIRE(channel))
		return -EINVAL;
	pthread_mutex_lock(&channel->lock);

	const uint32_t members = channel->members;

	pthread_mutex_unlock(&channel->lock);
	if (members)
		return refuse(EBUSY, "CQs still use the channel; destroy them first");
	wakeup_close(channel->fd);
	pthread_mutex_destroy(&channel->lock);
	free(channel);
	return 0;
}

int fer_cq_channel_fd(const struct fer_cq_channel *channel)
{
	return channel->fd;
}

int fer_cq_channel_poll(struct fer_cq_channel *channel, struct fer_cq_event *events,
			unsigned int max)
{
	unsigned int count = 0;

	if (REQUIRE(channel) || (max && REQUIRE(events)))
		return -EINVAL;
	while (count < max && cq_channel_take(channel, &events[count]))
		count++;
	return (int)count;
}
