/* SPDX-License-Identifier: BSD-3-Clause */
/* dev: the device. */

#include <inttypes.h>

#include <bsd/string.h>
#include <rte_eal.h>

#include "objects.h"

#define PUT_FIELD(name) put_number(reply, #name, info->name)

static void put_guards(json_t *reply, uint32_t guards)
{
	char names[64] = "";

	for (; guards; guards &= guards - 1) {
		strlcat(names, names[0] ? "," : "", sizeof(names));
		strlcat(names, fer_guard_name(__builtin_ctz(guards)), sizeof(names));
	}
	put_text(reply, "guards", names);
}

static void put_identity(json_t *reply, const struct fer_dev_info *info)
{
	char guid[20];

	snprintf(guid, sizeof(guid), "%016" PRIx64, info->guid);
	put_text(reply, "name", info->name);
	put_text(reply, "driver", info->driver);
	put_text(reply, "version", fer_version());
	put_mac(reply, info->mac);
	put_text(reply, "guid", guid);
	put_bool(reply, "link_up", info->link_up);
	PUT_FIELD(speed_mbps);
	json_object_set_new(reply, "numa_node", json_integer(info->numa_node));
	put_bool(reply, "hugepages", rte_eal_has_hugepages());
	PUT_FIELD(engines);
	PUT_FIELD(link_queues);
	PUT_FIELD(link_mtu);
	put_text(reply, "dma_key", info->dma_key_mode == FER_DMA_KEY_PER_PD ? "per-pd" : "device");
	PUT_FIELD(local_dma_lkey);
	PUT_FIELD(dump_fill_lkey);
	put_guards(reply, info->guards);
}

static void put_limits_and_use(json_t *reply, const struct fer_dev_info *info)
{
	PUT_FIELD(max_mtu);
	PUT_FIELD(max_keys);
	PUT_FIELD(max_qps);
	PUT_FIELD(max_queue_depth);
	PUT_FIELD(max_cq_depth);
	PUT_FIELD(max_sge);
	PUT_FIELD(max_inline);
	PUT_FIELD(max_reads);
	PUT_FIELD(max_fast_reg_pages);
	PUT_FIELD(max_ind_table);
	PUT_FIELD(max_engines);
	PUT_FIELD(max_message);
	PUT_FIELD(pds);
	PUT_FIELD(keys);
	PUT_FIELD(cqs);
	PUT_FIELD(wqs);
	PUT_FIELD(qps);
	PUT_FIELD(ahs);
	PUT_FIELD(ind_tables);
	PUT_FIELD(cm_objects);
	PUT_FIELD(memory_bytes);
}

static void info(struct call *call)
{
	struct fer_dev_info info;
	struct fer_ip own;

	if (!library_ok(call, fer_dev_query(call->dev, &info, sizeof(info))))
		return;
	if (own_address(call->dev, &own))
		put_ip(call->reply, "address", &own);
	put_identity(call->reply, &info);
	put_limits_and_use(call->reply, &info);
	list_addresses(call);
}

static const struct command commands[] = {
	{"info", "", "Show its address, reserved keys, limits and use", info},
	{0},
};

const struct noun dev_noun = {
	.name = "dev",
	.summary = "the device",
	.commands = commands,
};
