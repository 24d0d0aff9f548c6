/* SPDX-License-Identifier: BSD-3-Clause */
/* A few keys on a device that nobody polls, and what engines and control calls can do to them. */
#ifndef FERRULE_TEST_KEY_ACTORS_H
#define FERRULE_TEST_KEY_ACTORS_H

/* Each mapping or bind has a tag of its own, which also decides its range. */
enum {
	FIRST = 1,
	SECOND,
	THIRD,
	TAGS
};

enum target {
	PLAIN,
	OTHER_PLAIN,
	FAST,
	TYPE_1,
	TYPE_2,
	TARGETS
};

struct act;

/* Returns "done", or the name of the refusal, or what went wrong. */
typedef const char *act_fn(const struct act *act, unsigned int engine);

struct act {
	act_fn *run;
	enum target target;
	unsigned int tag;
	enum target parent; /* Of a bind. */
};

/* These run inside polls, and go on until the request would complete. */
act_fn map, bind_to, unbind, invalidate;

/* Checks the target's FIRST key, and holds it for a while. */
act_fn use;

/* Control calls. `move` re-registers at other memory, and `hand_over` in another PD. */
act_fn destroy, try_destroy, move, forbid_binds, hand_over;

/* Destroys the PD that the target was handed over to, as soon as that is allowed. */
act_fn destroy_new_pd;

void stage_open(void);
void stage_close(void);

/* Regions are valid, and the rest is free. */
void keys_create(void);

/* Call when the race is about to start: what has ended so far does not count. */
void keys_ready(void);

/* NULL if the keys agree with each other and with their tags, or else what is wrong. */
const char *keys_audit(void);

void keys_destroy(void);

#endif
