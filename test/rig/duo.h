/* SPDX-License-Identifier: BSD-3-Clause */
/* A client and a server with CM channels, for the connection manager's tests. */
#ifndef FERRULE_TEST_DUO_H
#define FERRULE_TEST_DUO_H

#include "rig.h"

enum {
	CLIENT,
	SERVER,
	PORT = 7174
};

/* Longer than any connection takes to give up and pass through time-wait. */
#define EVENTUALLY (200 * SIM_S)

struct duo {
	struct rig rig;
	struct sim *sim;
	struct host *hosts;
	struct fer_cm_channel *channels[2];
	struct fer_cm_id *listener;
	struct fer_cm_id *ids[2];
	struct end ends[2];
	uint64_t idle_bytes[2];
};

/* NULL options mean the defaults. The server listens on PORT. */
void duo_open(struct duo *duo, const struct sim_node_opts *client,
	      const struct sim_node_opts *server);
void duo_listen(struct duo *duo, uint32_t backlog, enum fer_qp_type type);

/* Destroys the IDs and QPs, and fails unless in the end every object and byte has gone. */
void duo_clear(struct duo *duo);
void duo_close(struct duo *duo);

/* For PORT at the server. */
struct fer_cm_opts duo_opts(void);

/* These use a new QP. NULL options mean duo_opts(). */
void duo_connect(struct duo *duo, const struct fer_cm_opts *opts);
void duo_accept(struct duo *duo, const struct fer_cm_opts *opts);

/* Waits for an event. A request's ID becomes the server's. */
struct fer_cm_event duo_expect(struct duo *duo, unsigned int side, enum fer_cm_event_type type);
void duo_expect_rejection(struct duo *duo, unsigned int side, uint32_t reason);
/* Fails if either channel has an event after so long. */
void duo_expect_silence(struct duo *duo, uint64_t duration);

void duo_establish(struct duo *duo, const struct fer_cm_opts *client,
		   const struct fer_cm_opts *server);

/* Moves several packets' worth each way. */
void duo_check_data(struct duo *duo);

#endif
