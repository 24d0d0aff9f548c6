/* SPDX-License-Identifier: BSD-3-Clause */
/* Channels: one descriptor for the CQs of two devices. */
#include <fcntl.h>
#include <poll.h>

#include "unit.h"

static struct fer_cq_channel *channel;

/* A CQ on the channel, and a QP in error whose every receive completes there. */
struct source {
	struct fer_cq *cq;
	struct fer_qp *qp;
};

static void open_source(struct source *source, struct host *host)
{
	struct fer_qp_opts qp;
	struct fer_cq_opts cq;

	fer_cq_opts_init(&cq, sizeof(cq));
	cq.channel = channel;
	cq.context = source;
	OK(fer_cq_create(fer_dev_engine(host->dev, 0), &cq, &source->cq));
	fer_qp_opts_init(&qp, sizeof(qp));
	qp.send_cq = qp.recv_cq = source->cq;
	OK(fer_qp_create(host->pd, &qp, &source->qp));
	OK(fer_qp_set_state(source->qp, FER_QP_ERROR));
}

static void close_source(struct source *source)
{
	OK(fer_qp_destroy(source->qp));
	OK(fer_cq_destroy(source->cq));
}

static void complete(struct source *source)
{
	assert_int_equal(fer_post_recv(source->qp, &(struct fer_recv_wr){0}, 1), 1);
	sim_settle(sim);
}

static void notify(struct source *source)
{
	OK(fer_cq_arm(source->cq, false));
	complete(source);
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){fd, POLLIN}, 1, 0) == 1;
}

static void take(const struct source *source)
{
	struct fer_cq_event event;

	assert_true(is_readable(fer_cq_channel_fd(channel)));
	assert_int_equal(fer_cq_channel_poll(channel, &event, 1), 1);
	assert_true(event.cq == source->cq && event.context == source);
}

static void take_nothing(void)
{
	assert_false(is_readable(fer_cq_channel_fd(channel)));
	assert_int_equal(fer_cq_channel_poll(channel, &(struct fer_cq_event){0}, 1), 0);
}

TEST(a_channel_tells_which_cq_of_which_device_notified)
{
	struct fer_cq_event events[4];
	struct source one, other;

	OK(fer_cq_channel_create(&channel));
	open_source(&one, &a);
	open_source(&other, &b);
	complete(&one);
	take_nothing();

	notify(&other);
	complete(&other);
	notify(&other);
	notify(&one);
	take(&other);
	take(&one);
	take(&other);
	take_nothing();

	OK(fcntl(fer_cq_channel_fd(channel), F_SETFL, O_NONBLOCK));
	notify(&one);
	notify(&other);
	assert_int_equal(fer_cq_channel_poll(channel, events, RTE_DIM(events)), 2);
	assert_true(events[0].cq == one.cq && events[1].cq == other.cq);
	take_nothing();
	close_source(&one);
	close_source(&other);
	OK(fer_cq_channel_destroy(channel));
}

TEST(a_cq_takes_its_unread_notifications_with_it)
{
	struct source going, staying;

	OK(fer_cq_channel_create(&channel));
	open_source(&going, &a);
	open_source(&staying, &a);
	notify(&going);
	notify(&going);
	notify(&staying);
	take(&going);
	notify(&going);
	close_source(&going);
	take(&staying);
	take_nothing();

	notify(&staying);
	REFUSED(fer_cq_channel_destroy(channel), EBUSY, "CQs");
	close_source(&staying);
	take_nothing();
	OK(fer_cq_channel_destroy(channel));
}

TEST(a_cq_on_a_channel_notifies_its_own_descriptor_too)
{
	struct source source;

	OK(fer_cq_channel_create(&channel));
	open_source(&source, &a);
	assert_false(is_readable(fer_cq_fd(source.cq)));
	notify(&source);
	take(&source);
	assert_true(is_readable(fer_cq_fd(source.cq)));
	close_source(&source);
	OK(fer_cq_channel_destroy(channel));
}

TEST(channel_calls_refuse_null)
{
	REFUSED(fer_cq_channel_create(NULL), EINVAL, "channel");
	REFUSED(fer_cq_channel_destroy(NULL), EINVAL, "channel");
	REFUSED(fer_cq_channel_poll(NULL, NULL, 0), EINVAL, "channel");
}
