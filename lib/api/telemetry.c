/* SPDX-License-Identifier: BSD-3-Clause */
/* The queries as commands of DPDK's telemetry, which runs them on its own threads. */
#include <errno.h>

#include <rte_common.h>

#include "api/query.h"
#include "base/dpdk_compat.h"

static void begin(struct answer *answer)
{
	if (answer->shape == ANSWER_FIELDS)
		rte_tel_data_start_dict(answer->out);
	else if (answer->shape == ANSWER_LIST)
		rte_tel_data_start_array(answer->out, RTE_TEL_UINT_VAL);
}

static bool add_number(struct answer *answer, const char *name, uint64_t value)
{
	return (name ? rte_tel_data_add_dict_uint(answer->out, name, value)
		     : rte_tel_data_add_array_uint(answer->out, value)) == 0;
}

static void add_integer(struct answer *answer, const char *name, int value)
{
	rte_tel_data_add_dict_int(answer->out, name, value);
}

static void add_text(struct answer *answer, const char *name, const char *text)
{
	if (name)
		rte_tel_data_add_dict_string(answer->out, name, text);
	else
		rte_tel_data_string(answer->out, text);
}

static int on_command(const char *command, const char *params, struct rte_tel_data *data)
{
	static const struct answer_ops ops = {begin, add_number, add_integer, add_text};

	return query_run(command, params, &(struct answer){&ops, data}) ? 0 : -EINVAL;
}

RTE_INIT(register_telemetry)
{
	const char *command, *help;

	for (unsigned int i = 0; (command = query_describe(i, &help)); i++)
		rte_telemetry_register_cmd(command, on_command, help);
}
