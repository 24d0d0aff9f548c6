/* SPDX-License-Identifier: BSD-3-Clause */
/* A client and a server with CM channels. */
#include "duo.h"

enum {
	MESSAGE = 10000
};

static void note_idle(struct duo *duo)
{
	for (unsigned int side = 0; side < 2; side++)
		duo->idle_bytes[side] = dev_info(&duo->hosts[side]).memory_bytes;
}

void duo_open(struct duo *duo, const struct sim_node_opts *client,
	      const struct sim_node_opts *server)
{
	*duo = (struct duo){.hosts = duo->rig.hosts};
	rig_open(&duo->rig, NULL);
	rig_add(&duo->rig, client, 2 * MESSAGE);
	rig_add(&duo->rig, server, 2 * MESSAGE);
	duo->sim = duo->rig.sim;
	duo->listener =
		rig_cm_listen(&duo->hosts[CLIENT], &duo->hosts[SERVER], duo->channels, PORT);
	sim_run(duo->sim, 2 * SIM_S);
	tap_start(ALL_FRAMES);
	note_idle(duo);
}

void duo_listen(struct duo *duo, uint32_t backlog, enum fer_qp_type type)
{
	struct fer_cm_listen_opts opts;

	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.port = PORT;
	opts.backlog = backlog;
	opts.type = type;
	OK(fer_cm_destroy(duo->listener));
	OK(fer_cm_listen(duo->channels[SERVER], &opts, &duo->listener));
	note_idle(duo);
}

void duo_clear(struct duo *duo)
{
	for (unsigned int side = 0; side < 2; side++) {
		struct host *host = &duo->hosts[side];
		struct fer_wc wc;

		if (duo->ids[side])
			OK(fer_cm_destroy(duo->ids[side]));
		duo->ids[side] = NULL;
		destroy_qps(host);
		assert_int_equal(fer_cq_poll(host->cq, &wc, 1), 0);
	}
	duo_expect_silence(duo, EVENTUALLY);
	for (unsigned int side = 0; side < 2; side++) {
		const struct fer_dev_info info = dev_info(&duo->hosts[side]);

		/* The channel, and the server's listener. */
		assert_int_equal(info.cm_objects, 1 + side);
		assert_int_equal(info.memory_bytes, duo->idle_bytes[side]);
	}
	tap_start(ALL_FRAMES);
}

void duo_close(struct duo *duo)
{
	duo_clear(duo);
	OK(fer_cm_destroy(duo->listener));
	OK(fer_cm_channel_destroy(duo->channels[CLIENT]));
	OK(fer_cm_channel_destroy(duo->channels[SERVER]));
	rig_close(&duo->rig);
}

struct fer_cm_opts duo_opts(void)
{
	struct fer_cm_opts opts;

	fer_cm_opts_init(&opts, sizeof(opts));
	opts.path.peer = sim_ip(SERVER);
	opts.port = PORT;
	return opts;
}

static struct fer_qp *new_end(struct duo *duo, unsigned int side)
{
	struct host *host = &duo->hosts[side];

	duo->ends[side] = (struct end){host, new_qp(host), &duo->hosts[!side]};
	return duo->ends[side].qp;
}

void duo_connect(struct duo *duo, const struct fer_cm_opts *opts)
{
	const struct fer_cm_opts usual = duo_opts();

	OK(fer_cm_connect(duo->channels[CLIENT], new_end(duo, CLIENT), opts ? opts : &usual,
			  &duo->ids[CLIENT]));
}

void duo_accept(struct duo *duo, const struct fer_cm_opts *opts)
{
	OK(fer_cm_accept(duo->ids[SERVER], new_end(duo, SERVER), opts));
}

struct fer_cm_event duo_expect(struct duo *duo, unsigned int side, enum fer_cm_event_type type)
{
	const struct fer_cm_event event = cm_expect(duo->sim, duo->channels[side], type);

	if (type == FER_CM_REQUEST)
		duo->ids[SERVER] = event.id;
	assert_ptr_equal(event.id, duo->ids[side]);
	return event;
}

void duo_expect_rejection(struct duo *duo, unsigned int side, uint32_t reason)
{
	assert_int_equal(duo_expect(duo, side, FER_CM_REJECTED).reason, reason);
}

void duo_expect_silence(struct duo *duo, uint64_t duration)
{
	struct fer_cm_event event = {0};

	sim_run(duo->sim, duration);
	for (unsigned int side = 0; side < 2; side++)
		require(fer_cm_poll(duo->channels[side], &event, 1) == 0,
			"side %u has an event: %s", side, fer_cm_event_name(event.type));
}

void duo_establish(struct duo *duo, const struct fer_cm_opts *client,
		   const struct fer_cm_opts *server)
{
	duo_connect(duo, client);
	duo_expect(duo, SERVER, FER_CM_REQUEST);
	duo_accept(duo, server);
	duo_expect(duo, CLIENT, FER_CM_ESTABLISHED);
	duo_expect(duo, SERVER, FER_CM_ESTABLISHED);
}

void duo_check_data(struct duo *duo)
{
	static struct dice dice;

	for (unsigned int side = 0; side < 2; side++) {
		dice_fill(&dice, duo->hosts[side].mem, MESSAGE);
		end_post(&duo->ends[side], FER_OP_WRITE, 0, MESSAGE, MESSAGE);
		await_status(duo->hosts[side].cq, FER_STATUS_SUCCESS);
		assert_memory_equal(duo->hosts[side].mem, duo->hosts[!side].mem + MESSAGE, MESSAGE);
	}
}
