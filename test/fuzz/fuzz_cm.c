/* SPDX-License-Identifier: BSD-3-Clause */
/* CM messages to listeners, connections and look-ups in every state. Nothing may leak. */
#include "harness.h"

enum {
	PORT = 7471,
	SLOTS = 4,
	MAD_OFFSET = 14 + 20 + 8 + 12 + 8
};

struct party {
	struct host *host;
	struct fer_cm_channel *channel;
	struct fer_cm_id *listeners[2];
	struct fer_cm_id *ids[SLOTS];
	struct fer_qp *qps[SLOTS];
};

static void open_party(struct party *party, struct host *host)
{
	struct fer_cm_listen_opts opts;

	*party = (struct party){.host = host};
	OK(fer_cm_channel_create(host->dev, &party->channel));
	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.port = PORT;
	opts.backlog = 2;
	OK(fer_cm_listen(party->channel, &opts, &party->listeners[0]));
	opts.type = FER_QP_UD;
	OK(fer_cm_listen(party->channel, &opts, &party->listeners[1]));
}

static void destroy_id(struct fer_cm_id **id)
{
	if (*id)
		OK(fer_cm_destroy(*id));
	*id = NULL;
}

static struct fer_qp *renew_qp(struct party *party, unsigned int slot, enum fer_qp_type type)
{
	struct fer_qp_opts opts = host_qp_opts(party->host, type);

	opts.sq_depth = opts.rq_depth = 2;
	if (party->qps[slot])
		OK(destroy(party->qps[slot]));
	return party->qps[slot] = new_qp_with(party->host, &opts);
}

static void take_event(struct party *party, unsigned int slot)
{
	struct fer_cm_event event;
	struct fer_cm_info info;

	if (fer_cm_poll(party->channel, &event, 1) != 1)
		return;
	assert_in_range(event.private_len, 0, sizeof(event.private_data));
	OK(fer_cm_query(event.id, &info, sizeof(info)));
	if (event.type == FER_CM_REQUEST) {
		destroy_id(&party->ids[slot]);
		party->ids[slot] = event.id;
	}
}

/* Calls that do not suit the ID's state are refused, which is as good a test. */
static void act(struct script *script, struct party parties[2])
{
	const unsigned int choice = script_take(script, 1), slot = choice / 2 % SLOTS,
			   action = choice / 8 % 16;
	struct party *party = &parties[choice % 2];
	struct fer_cm_id **id = &party->ids[slot];
	struct fer_cm_opts opts;

	fer_cm_opts_init(&opts, sizeof(opts));
	opts.path.peer = choice & 128 ? sim_ip6(!party->host->node) : sim_ip(!party->host->node);
	opts.port = PORT;
	opts.cm_retries = 2;
	if (action < 3)
		destroy_id(id);
	if (action == 0)
		OK(fer_cm_connect(party->channel, renew_qp(party, slot, FER_QP_RC), &opts, id));
	else if (action == 1)
		OK(fer_cm_lookup(party->channel, &opts, id));
	else if (action == 3)
		destroy_id(&party->listeners[slot % 2]);
	else if (action == 4 && party->qps[slot])
		fer_post_send(party->qps[slot], &(struct fer_send_wr){.op = FER_OP_READ}, 1);
	else if (action == 5)
		renew_qp(party, slot, FER_QP_RC);
	else if (action == 6 && *id)
		fer_cm_reject(*id, &choice, sizeof(choice));
	else if (action == 7 && *id)
		fer_cm_disconnect(*id);
	else if (action >= 8 && action < 11 && *id)
		fer_cm_accept(*id, renew_qp(party, slot, action == 8 ? FER_QP_UD : FER_QP_RC),
			      NULL);
	else if (action != 2)
		take_event(party, slot);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct script *script = script_open(data, size);
	struct party parties[2];

	for (unsigned int i = 0; i < 2; i++)
		open_party(&parties[i], &script->rig.hosts[i]);
	while (script_next(script, MAD_OFFSET))
		act(script, parties);
	EACH(party, parties) {
		EACH(id, party->ids)
			destroy_id(id);
		EACH(id, party->listeners)
			destroy_id(id);
		OK(fer_cm_channel_destroy(party->channel));
	}
	rig_close(&script->rig);
	return 0;
}
