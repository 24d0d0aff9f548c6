/* SPDX-License-Identifier: BSD-3-Clause */
/* Read-only queries about the process's devices. No call here may be made with a device's lock. */
#ifndef FERRULE_API_QUERY_H
#define FERRULE_API_QUERY_H

#include <ferrule/common.h>

enum answer_shape {
	ANSWER_FIELDS, /* Named values. In the other shapes, `name` is NULL. */
	ANSWER_LIST,   /* Numbers. */
	ANSWER_TEXT
};

/* Where a query writes. Its operations run under the device's lock, so they must not wait. */
struct answer {
	const struct answer_ops *ops;
	void *out;
	enum answer_shape shape; /* Set by the query, before `begin`. */
};

struct answer_ops {
	void (*begin)(struct answer *answer);
	/* Returns false if there was no room. */
	bool (*number)(struct answer *answer, const char *name, uint64_t value);
	void (*integer)(struct answer *answer, const char *name, int value);
	void (*text)(struct answer *answer, const char *name, const char *text);
};

void query_add_device(struct fer_dev *dev);

/* Waits for a query that is reading the device. */
void query_remove_device(struct fer_dev *dev);

/* The command and help text of each query in turn, and then NULL. */
const char *query_describe(unsigned int index, const char **help);

/* Returns false, having written nothing, if the command or its parameters name nothing. */
bool query_run(const char *command, const char *params, struct answer *answer);

#endif
