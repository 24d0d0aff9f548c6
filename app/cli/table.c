/* SPDX-License-Identifier: BSD-3-Clause */
/* table: indirection tables. */

#include <stdlib.h>
#include <string.h>

#include "objects.h"

static void create(struct call *call)
{
	char *list = arg(call, "wqs"), *name;
	char *names = need(strdup(list));
	struct fer_wq **wqs = zeroed(strlen(list) + 1, sizeof(struct fer_wq *));
	const uint8_t *key = NULL;
	unsigned int count = 0;

	while (!call->failed && (name = next_piece(&list, ',')) != NULL) {
		struct object *wq = named_object(call, &wq_noun, name);

		wqs[count++] = wq != NULL ? wq->wq : NULL;
	}
	if (arg_hex(call, "hash-key", &key) != FER_HASH_KEY_SIZE && key != NULL)
		fail(call, "hash-key: it must have %d bytes", FER_HASH_KEY_SIZE);

	struct object *table = object_new(call);

	if (table != NULL) {
		put_text(table->facts, "wqs", names);
		object_keep(call, table,
			    fer_ind_table_create(call->dev, wqs, count, key, &table->table));
	}
	free(wqs);
	free(names);
}

static int release(struct shell *shell __rte_unused, struct object *table)
{
	return fer_ind_table_destroy(table->table);
}

static const struct command commands[] = {
	{"create", "NAME wqs=WQ,WQ [hash-key=HEX]", "Create one of 2^n WQs", create},
	{"info", "TABLE", "Show one", run_info},
	{"destroy", "TABLE", "Destroy one that no QP uses", run_destroy},
	{0},
};

const struct noun table_noun = {
	.name = "table",
	.summary = "indirection tables, which spread a raw QP's frames over WQs",
	.commands = commands,
	.object_size = sizeof(struct object),
	.release = release,
};
